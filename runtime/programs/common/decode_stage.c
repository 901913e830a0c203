#include "common/decode_stage.h"

#include "base/checksum.h"
#include "base/error.h"
#include "derive/deriver.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* The server's chain and the destination's own, with a ';' before and after each operator. */
struct services_text {
    char text[2 * DIO_CHAIN_MAX_BYTES + 4];
};

static void add_service(struct services_text *services, const char *operator_text)
{
    stpcpy(stpcpy(strchr(services->text, '\0'), operator_text), ";");
}

static const char *as_chain(struct services_text *services)
{
    *strrchr(services->text, ';') = '\0';
    return services->text + (services->text[0] == ';');
}

/* An operator that the server asks for in the same words runs once. If the two chains do not make
 * one, this fails with a message, and the server's stands alone. */
static int set_services(struct dio_intake *intake, struct services_text asked)
{
    struct services_text services = asked;
    struct dio_chain_text own =
        intake->rules.own ? intake->rules.own->written : (struct dio_chain_text){""};
    for (char *rest = own.text, *one; (one = strsep(&rest, ";")) && one[0];) {
        struct services_text alone = {";"};
        add_service(&alone, one);
        if (!strstr(asked.text, alone.text))
            add_service(&services, one);
    }
    const char *joined = as_chain(&services);
    struct dio_chain *trial;
    int error = dio_chain_load(joined, (struct dio_chain_rules){0}, &trial);
    dio_chain_free(trial);
    if (intake->rules.has_files)
        intake->link->tag = dio_deriver_tag(error ? as_chain(&asked) : joined);
    return error ? dio_fail(error, "its own operators are left out: %s", dio_error_text()) : 0;
}

void dio_intake_open(struct dio_intake *intake, struct dio_store *store,
                     struct dio_store_link *link, struct dio_intake_rules rules)
{
    *intake = (struct dio_intake){store, link, rules};
    if (rules.own && rules.own->derivers)
        set_services(intake, (struct services_text){";"});
}

void dio_intake_close(struct dio_intake *intake)
{
    for (size_t i = 0; i < DIO_COUNT(intake->loaded); i++)
        dio_chain_free(intake->loaded[i]);
    dio_workbench_free(&intake->bench);
    *intake = (struct dio_intake){intake->store, intake->link, intake->rules};
}

static void send_verdict(struct dio_intake *intake, struct dio_verdict verdict, const char *why)
{
    verdict.serial = intake->serial;
    if (verdict.failure.error && intake->rules.from_peer)
        dio_log("OPERATORS FAIL, though a server's files still arrive: %s", why);
    intake->link->reply(intake->link,
                        &(struct dio_message){DIO_VERDICT, .text = why, .verdict = verdict});
}

static int load(struct dio_intake *intake, size_t index, const char *text, bool encodes,
                bool derives)
{
    struct dio_chain_rules rules = {.names_only = intake->rules.from_peer};
    int error = dio_chain_load(text, rules, &intake->loaded[index]);
    if (error)
        return error;
    if (intake->loaded[index]->count != 1)
        return dio_fail(-EINVAL, "an operator has no name");
    const struct dio_operator *which = &intake->loaded[index]->operators[0];
    if ((encodes && !which->hooks->decode) ||
        (derives && !which->hooks->derive && !which->hooks->combine))
        return dio_fail(-ELIBBAD, "the operator %s lacks hooks that the server's has", which->name);
    intake->codecs.at[index] = encodes ? which : NULL;
    if (derives && !intake->rules.has_files)
        return dio_fail(-EINVAL, "the operator %s works on stored files, and --discard keeps none",
                        which->name);
    return 0;
}

static void object(struct dio_verdict *verdict, struct dio_chain_text *why, int error)
{
    if (!error)
        return;
    verdict->failure.error = error;
    dio_chain_text_add(why, dio_error_text());
}

/* The services after a missing one are left out too: they might have been meant to see less. */
static int take_chain(struct dio_intake *intake, const struct dio_message *message)
{
    dio_intake_close(intake);
    intake->serial = message->operators.serial;
    struct dio_verdict verdict = {.decodes = true};
    struct services_text services = {";"};
    struct dio_chain_text words, why = {""};
    snprintf(words.text, sizeof words.text, "%s", message->text);
    char *rest = words.text;
    bool lacks_service = false;
    for (size_t i = 0; rest && i < DIO_CHAIN_OPERATORS_MAX; i++) {
        const char *one = strsep(&rest, ";");
        bool encodes = message->operators.encoders & dio_operator_bit(i);
        bool derives = message->operators.derivers & dio_operator_bit(i);
        if (intake->rules.from_peer && memchr(one, '/', strcspn(one, ":")))
            return -EPROTO; /* the store would trust it */
        int error = encodes || derives ? load(intake, i, one, encodes, derives) : 0;
        object(&verdict, &why, error);
        lacks_service |= derives && error;
        if (derives && !lacks_service)
            add_service(&services, one);
        verdict.decodes &= !encodes || intake->codecs.at[i];
    }
    if (rest)
        return -EPROTO;
    object(&verdict, &why, set_services(intake, services));
    send_verdict(intake, verdict, why.text);
    return 0;
}

static bool knows_codec(const struct dio_intake *intake, uint8_t codec)
{
    for (size_t i = 0; i < DIO_COUNT(intake->codecs.at); i++) {
        if ((codec & dio_operator_bit(i)) && !intake->codecs.at[i])
            return false;
    }
    return true;
}

/* A block that does not decode goes on as a damaged one, so its stream is rewound. The verdict
 * reaches the server before that, and has it sent plain. */
static int take_encoded(struct dio_intake *intake, struct dio_message message,
                        const uint8_t *payload)
{
    struct dio_extent *extent = &message.extent;
    if (!knows_codec(intake, extent->codec))
        return -EPROTO;
    if (dio_workbench_fit(&intake->bench, extent->length) != 0)
        return -ENOMEM;
    struct dio_block block = {payload, extent->encoded_length, extent->codec};
    int error = dio_decode(&intake->codecs, &intake->bench, &block, extent->length);
    if (!error && dio_checksum(block.bytes, block.length) != extent->checksum)
        error = dio_fail(-EBADMSG, "a decoded block fails its checksum");
    if (error) {
        if (!intake->failed_to_decode)
            send_verdict(intake, (struct dio_verdict){.failure.error = error}, dio_error_text());
        intake->failed_to_decode = true;
        block.bytes = intake->bench.rooms[0];
        extent->checksum = ~dio_checksum(block.bytes, extent->length);
    }
    extent->codec = DIO_CODEC_NONE;
    extent->encoded_length = extent->length;
    return dio_store_submit(intake->store, intake->link, &message, block.bytes);
}

int dio_intake_submit(struct dio_intake *intake, const struct dio_message *message,
                      const uint8_t *payload)
{
    if (message->type == DIO_OPERATORS)
        return take_chain(intake, message);
    if (message->type == DIO_EXTENT && message->extent.codec != DIO_CODEC_NONE)
        return take_encoded(intake, *message, payload);
    return dio_store_submit(intake->store, intake->link, message, payload);
}

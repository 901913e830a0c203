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
static int set_services(struct dio_decode_stage *decoder, struct services_text asked)
{
    struct services_text services = asked;
    struct dio_chain_text own =
        decoder->rules.own ? decoder->rules.own->written : (struct dio_chain_text){""};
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
    if (decoder->rules.has_files)
        decoder->link->tag = dio_deriver_tag(error ? as_chain(&asked) : joined);
    return error ? dio_fail(error, "its own operators are left out: %s", dio_error_text()) : 0;
}

void dio_decode_stage_open(struct dio_decode_stage *decoder, struct dio_store *store,
                           struct dio_store_link *link, struct dio_decode_stage_rules rules)
{
    *decoder = (struct dio_decode_stage){store, link, rules};
    if (rules.own && rules.own->derivers)
        set_services(decoder, (struct services_text){";"});
}

void dio_decode_stage_close(struct dio_decode_stage *decoder)
{
    for (size_t i = 0; i < DIO_COUNT(decoder->loaded); i++)
        dio_chain_free(decoder->loaded[i]);
    dio_scratch_free(&decoder->scratch);
    *decoder = (struct dio_decode_stage){decoder->store, decoder->link, decoder->rules};
}

static void send_verdict(struct dio_decode_stage *decoder, struct dio_verdict verdict,
                         const char *why)
{
    verdict.serial = decoder->serial;
    if (verdict.failure.error && decoder->rules.from_peer)
        dio_log("OPERATORS FAIL, though a server's files still arrive: %s", why);
    decoder->link->reply(decoder->link,
                         &(struct dio_message){DIO_VERDICT, .text = why, .verdict = verdict});
}

static int load(struct dio_decode_stage *decoder, size_t index, const char *text, bool encodes,
                bool derives)
{
    struct dio_chain_rules rules = {.names_only = decoder->rules.from_peer};
    int error = dio_chain_load(text, rules, &decoder->loaded[index]);
    if (error)
        return error;
    if (decoder->loaded[index]->count != 1)
        return dio_fail(-EINVAL, "an operator has no name");
    const struct dio_operator *which = &decoder->loaded[index]->operators[0];
    if ((encodes && !which->hooks->decode) ||
        (derives && !which->hooks->derive && !which->hooks->combine))
        return dio_fail(-ELIBBAD, "the operator %s lacks hooks that the server's has", which->name);
    decoder->codecs.at[index] = encodes ? which : NULL;
    if (derives && !decoder->rules.has_files)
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
static int take_chain(struct dio_decode_stage *decoder, const struct dio_message *message)
{
    dio_decode_stage_close(decoder);
    decoder->serial = message->operators.serial;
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
        if (decoder->rules.from_peer && memchr(one, '/', strcspn(one, ":")))
            return -EPROTO; /* the store would trust it */
        int error = encodes || derives ? load(decoder, i, one, encodes, derives) : 0;
        object(&verdict, &why, error);
        lacks_service |= derives && error;
        if (derives && !lacks_service)
            add_service(&services, one);
        verdict.decodes &= !encodes || decoder->codecs.at[i];
    }
    if (rest)
        return -EPROTO;
    object(&verdict, &why, set_services(decoder, services));
    send_verdict(decoder, verdict, why.text);
    return 0;
}

static bool knows_codec(const struct dio_decode_stage *decoder, uint8_t codec)
{
    for (size_t i = 0; i < DIO_COUNT(decoder->codecs.at); i++) {
        if ((codec & dio_operator_bit(i)) && !decoder->codecs.at[i])
            return false;
    }
    return true;
}

/* A block that does not decode goes on as a damaged one, so its stream is rewound. The verdict
 * reaches the server before that, and has it sent plain. */
static int decode(struct dio_decode_stage *decoder, struct dio_extent *extent, uint8_t *bytes)
{
    if (!knows_codec(decoder, extent->codec))
        return -EPROTO;
    if (dio_scratch_fit(&decoder->scratch, extent->length) != 0)
        return -ENOMEM;
    struct dio_block block = {bytes, extent->encoded_length, extent->codec};
    int error = dio_decode(&decoder->codecs, &decoder->scratch, &block, extent->length);
    if (!error && dio_checksum(block.bytes, block.length) != extent->checksum)
        error = dio_fail(-EBADMSG, "a decoded block fails its checksum");
    if (error) {
        if (!decoder->failed_to_decode)
            send_verdict(decoder, (struct dio_verdict){.failure.error = error}, dio_error_text());
        decoder->failed_to_decode = true;
        block.bytes = decoder->scratch.rooms[0];
        extent->checksum = ~dio_checksum(block.bytes, extent->length);
    }
    memcpy(bytes, block.bytes, extent->length);
    extent->codec = DIO_CODEC_NONE;
    extent->encoded_length = extent->length;
    return 0;
}

int dio_decode_stage_submit(struct dio_decode_stage *decoder, const struct dio_message *message,
                            struct dio_payload *payload)
{
    if (message->type == DIO_OPERATORS)
        return take_chain(decoder, message);
    if (message->type != DIO_EXTENT || message->extent.codec == DIO_CODEC_NONE)
        return dio_store_submit(decoder->store, decoder->link, message, payload);
    struct dio_message plain = *message;
    int error = decode(decoder, &plain.extent, payload->bytes);
    if (error)
        payload->release(payload);
    return error ? error : dio_store_submit(decoder->store, decoder->link, &plain, payload);
}

#include "server/status.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "base/units.h"
#include "net/admission.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define POLL_NS (20 * DIO_MILLISECOND_NS)

enum shape {
    GAUGE,
    TOTAL,
    RATE, /* Prometheus works these out for itself */
};

static const struct field {
    const char *name;
    size_t offset;
    enum shape shape;
    const char *help;
} fields[] = {
#define STAT(name) #name, offsetof(struct dio_status, stats.name)
#define OPERATORS(name) #name, offsetof(struct dio_status, operators.name)
#define OWN(name) #name, offsetof(struct dio_status, name)
    {STAT(clients), GAUGE, "Clients attached"},
    {STAT(busy_clients), GAUGE, "Clients with a stream under way"},
    {STAT(streams), GAUGE, "Streams under way"},
    {STAT(deferred_streams), GAUGE, "Streams that wait for a communication phase to end"},
    {STAT(requests), GAUGE, "Requests to send that wait for a buffer"},
    {STAT(empty), GAUGE, "Buffers in the empty queue"},
    {STAT(pending), GAUGE, "Buffers being pulled into"},
    {STAT(full), GAUGE, "Buffers waiting for the uplink, or on it"},
    {STAT(quarantined), GAUGE, "Pending buffers whose pull has stalled"},
    {OWN(pull_bytes_per_s), RATE, NULL},
    {OWN(delivery_bytes_per_s), RATE, NULL},
    {STAT(bytes_pulled), TOTAL, "Bytes pulled from clients"},
    {STAT(bytes_pushed), TOTAL, "Bytes pushed to clients that read"},
    {STAT(bytes_sent), TOTAL, "Bytes passed to the destination"},
    {STAT(bytes_delivered), TOTAL, "Bytes verified and synced at the destination"},
    {STAT(bytes_offloaded), TOTAL, "Bytes taken from intercepted programs"},
    {STAT(streams_committed), TOTAL, "Streams committed"},
    {STAT(streams_failed), TOTAL, "Streams that the destination failed"},
    {STAT(streams_rewound), TOTAL, "Times that a client was asked to send again"},
    {STAT(pulls_failed), TOTAL, "Pulls that failed and were tried again"},
    {STAT(fabric_reopens), TOTAL, "Times that the endpoint was reopened to end stalled pulls"},
    {STAT(links_lost), TOTAL, "Times that the link to the destination ended"},
    {OWN(refusals), TOTAL, "Connections refused or expired"},
    {OPERATORS(bytes_before_encoding), TOTAL, "Bytes given to operators that encode"},
    {OPERATORS(bytes_after_encoding), TOTAL, "Bytes that those became on the uplink"},
    {OPERATORS(encodings_failed), TOTAL, "Times that encoding was given up for plain blocks"},
    {OPERATORS(operators_failing), GAUGE, "Destinations for which the operators do not work"},
};

static uint64_t value_of(const struct dio_status *status, const struct field *field)
{
    uint64_t value;
    memcpy(&value, (const char *)status + field->offset, sizeof value);
    return value;
}

void status_print_prometheus(FILE *out, const struct dio_status *status)
{
    for (const struct field *field = fields; field < fields + DIO_COUNT(fields); field++) {
        if (field->shape == RATE)
            continue;
        char name[64];
        snprintf(name, sizeof name, "dartio_%s%s", field->name,
                 field->shape == TOTAL ? "_total" : "");
        fprintf(out, "# HELP %s %s\n# TYPE %s %s\n%s %" PRIu64 "\n", name, field->help, name,
                field->shape == TOTAL ? "counter" : "gauge", name, value_of(status, field));
    }
    fprintf(out,
            "# HELP dartio_destination_up Whether every destination is connected\n"
            "# TYPE dartio_destination_up gauge\ndartio_destination_up %d\n",
            status->destination_up);
}

int status_write_summary(FILE *file, const struct dio_status *status)
{
    struct dio_json json = dio_json_start(file, 1); /* scripts count on a line for each total */
    for (const struct field *field = fields; field < fields + DIO_COUNT(fields); field++) {
        if (field->shape == TOTAL)
            dio_json_integer(&json, field->name, value_of(status, field));
    }
    dio_json_finish(&json);
    return fclose(file) == 0 ? 0 : dio_fail_errno("cannot write the summary");
}

/* `answer` is NULL for a server that gave none. */
static void add_server(struct dio_json *json, const char *address, const struct answer *answer)
{
    dio_json_begin_object(json, NULL);
    dio_json_text(json, "address", address);
    dio_json_bool(json, "answering", answer != NULL);
    if (answer) {
        const struct dio_status *status = &answer->status;
        dio_json_text(json, "destination", answer->destination);
        dio_json_bool(json, "destination_up", status->destination_up);
        dio_json_bool(json, "master", status->master);
        dio_json_real(json, "uptime_s", (double)status->uptime_ns / 1e9);
        dio_json_integer(json, "max_pulls", status->throttle.max_pulls);
        dio_json_bool(json, "phase_aware", status->throttle.phase_aware);
        dio_json_real(json, "max_defer_s", (double)status->throttle.max_defer_ns / 1e9);
        dio_json_text(json, "operators", answer->operators.text);
        dio_json_text(json, "operators_error", answer->trouble.text);
        for (size_t i = 0; i < DIO_COUNT(fields); i++)
            dio_json_integer(json, fields[i].name, value_of(status, &fields[i]));
    } else {
        dio_json_text(json, "error", dio_error_text());
    }
    dio_json_end(json);
}

static void print_throttle(const struct dio_throttle *throttle)
{
    printf("max-pulls %u, phase-aware %s, max-defer %s\n", throttle->max_pulls,
           throttle->phase_aware ? "on" : "off",
           dio_format_quantity(throttle->max_defer_ns, DIO_QUANTITY_NANOSECONDS).text);
}

static void print_operators(const struct answer *answer)
{
    const struct dio_operator_stats *stats = &answer->status.operators;
    printf("  operators    %s\n", answer->operators.text[0] ? answer->operators.text : "none");
    if (answer->trouble.text[0])
        printf("  FAILING      %s\n", answer->trouble.text);
    if (stats->bytes_before_encoding > 0 || stats->encodings_failed > 0)
        printf("  encoded      %s to %s; given up %" PRIu64 " times\n",
               dio_format_quantity(stats->bytes_before_encoding, DIO_QUANTITY_BYTES).text,
               dio_format_quantity(stats->bytes_after_encoding, DIO_QUANTITY_BYTES).text,
               stats->encodings_failed);
}

static void print_text(const char *address, const struct answer *answer)
{
    if (!answer) {
        printf("%s: %s\n", address, dio_error_text());
        return;
    }
    const struct dio_status *status = &answer->status;
    const struct dio_server_stats *stats = &status->stats;
    printf("%s%s, up %.0f s\n", address, status->master ? " (master)" : "",
           (double)status->uptime_ns / 1e9);
    printf("  destination  %s%s\n", answer->destination, status->destination_up ? "" : " (DOWN)");
    printf("  settings     ");
    print_throttle(&status->throttle);
    print_operators(answer);
    printf("  clients      %" PRIu64 ", of which %" PRIu64 " busy with %" PRIu64 " streams\n",
           stats->clients, stats->busy_clients, stats->streams);
    printf("  queues       %" PRIu64 " requests, %" PRIu64 " empty, %" PRIu64 " pending (%" PRIu64
           " stalled), %" PRIu64 " full\n",
           stats->requests, stats->empty, stats->pending, stats->quarantined, stats->full);
    printf("  pulled       %s, now %s\n",
           dio_format_quantity(stats->bytes_pulled, DIO_QUANTITY_BYTES).text,
           dio_format_quantity(status->pull_bytes_per_s, DIO_QUANTITY_BYTES_PER_S).text);
    printf("  delivered    %s, now %s; %" PRIu64 " streams committed\n",
           dio_format_quantity(stats->bytes_delivered, DIO_QUANTITY_BYTES).text,
           dio_format_quantity(status->delivery_bytes_per_s, DIO_QUANTITY_BYTES_PER_S).text,
           stats->streams_committed);
    printf("  errors       %" PRIu64 " streams failed, %" PRIu64 " rewound, %" PRIu64
           " pulls failed, %" PRIu64 " links lost, %" PRIu64 " connections refused\n",
           stats->streams_failed, stats->streams_rewound, stats->pulls_failed, stats->links_lost,
           status->refusals);
}

static int await_text(struct dio_channel *channel, enum dio_message_type type,
                      struct dio_chain_text *text, uint64_t deadline_ns)
{
    struct dio_message message;
    int error = dio_channel_await(channel, &message, deadline_ns);
    if (error || message.type != type)
        return error ? error : -EPROTO;
    snprintf(text->text, sizeof text->text, "%s", message.text);
    return 0;
}

static int ask_for_operators(struct dio_channel *channel, struct answer *answer,
                             uint64_t deadline_ns)
{
    struct dio_message question = {DIO_OPERATORS, .operators.intent = DIO_OPERATORS_SHOW};
    int error = dio_channel_send(channel, &question, deadline_ns);
    error = error ? error : await_text(channel, DIO_OPERATORS, &answer->operators, deadline_ns);
    return error ? error : await_text(channel, DIO_VERDICT, &answer->trouble, deadline_ns);
}

int status_ask(const char *address, const struct dio_credentials *credentials,
               struct dio_message message, struct answer *answer)
{
    uint64_t deadline_ns = dio_now_ns() + STATUS_ANSWER_NS;
    struct dio_channel channel;
    int error = dio_call(&channel, address, credentials, deadline_ns);
    if (error)
        return error;
    error = dio_channel_ask(&channel, &message, deadline_ns);
    if (!error && message.type != DIO_STATUS)
        error = -EPROTO;
    if (!error) {
        answer->status = message.status;
        snprintf(answer->destination, sizeof answer->destination, "%s", message.text);
        error = ask_for_operators(&channel, answer, deadline_ns);
    }
    dio_channel_close(&channel);
    return error ? dio_fail(error, "no answer from %s: %s", address, dio_strerror(error)) : 0;
}

int status_query(const char *address, const struct dio_credentials *credentials,
                 struct answer *answer)
{
    return status_ask(address, credentials, (struct dio_message){DIO_QUERY}, answer);
}

int status_read_contact(const char *path, struct dio_contact *contact)
{
    int error = dio_contact_read(path, DIO_ROLE_SERVER, contact);
    if (!error)
        return 0;
    dio_log("%s", dio_error_text());
    return error == -ENOENT ? 1 : 2;
}

int status_show(const char *contact_path, bool json)
{
    struct dio_contact contact;
    int status = status_read_contact(contact_path, &contact);
    if (status != 0)
        return status;
    bool any = false;
    struct dio_json report = {0};
    if (json) {
        report = dio_json_start(stdout, 2); /* scripts count on a line for each server */
        dio_json_begin_array(&report, "servers");
    }
    for (size_t i = 0; i < contact.address_count; i++) {
        struct answer answer = {0};
        bool answered = status_query(contact.addresses[i].text, &contact.credentials, &answer) == 0;
        if (json)
            add_server(&report, contact.addresses[i].text, answered ? &answer : NULL);
        else
            print_text(contact.addresses[i].text, answered ? &answer : NULL);
        any |= answered;
    }
    if (json)
        dio_json_finish(&report);
    dio_contact_free(&contact);
    return any ? 0 : 1;
}

/* The group is ready once its master knows the members, for only then does it spread clients. */
static uint64_t count_ready(const char *contact_path, int *error)
{
    struct dio_contact contact;
    *error = dio_contact_read(contact_path, DIO_ROLE_SERVER, &contact);
    uint64_t ready = 0;
    for (size_t i = 0; i < contact.address_count; i++) {
        struct answer answer = {0};
        int failure = status_query(contact.addresses[i].text, &contact.credentials, &answer);
        ready += !failure && answer.status.settled;
        *error = failure ? failure : *error;
    }
    dio_contact_free(&contact);
    return ready;
}

int status_wait_ready(const char *contact_path, uint64_t servers, uint64_t timeout_ns)
{
    for (uint64_t deadline_ns = dio_now_ns() + timeout_ns;;
         dio_sleep_until(dio_now_ns() + POLL_NS)) {
        int error;
        uint64_t ready = count_ready(contact_path, &error);
        if (ready >= servers)
            return 0;
        if (error == -EINVAL || error == -EACCES || dio_now_ns() >= deadline_ns) {
            dio_log("%" PRIu64 " of %" PRIu64 " servers answer%s%s", ready, servers,
                    error ? ": " : "", error ? dio_error_text() : "");
            return error == -EINVAL ? 2 : 1;
        }
    }
}

/* --dir and --discard: the server is its own destination. */
#include "base/daemon.h"
#include "common/decode_stage.h"
#include "server/sink.h"

#include <stdio.h>
#include <stdlib.h>

struct store_sink {
    struct sink sink;
    struct dio_store *store;
    struct dio_store_link link;
    struct dio_decode_stage decoder;
};

/* A block's memory, while the store has it. */
struct loan {
    struct dio_payload payload;
    struct sink *sink;
    struct envelope *order; /* of an extent; a fetch's buffer goes back with the answer */
};

static struct store_sink *self_of(struct sink *sink)
{
    return DIO_CONTAINER(sink, struct store_sink, sink);
}

static void reply(struct dio_store_link *link, const struct dio_message *message)
{
    sink_post_reply(&DIO_CONTAINER(link, struct store_sink, link)->sink, message);
}

static void answer(struct dio_store_link *link, const struct dio_message *message,
                   const uint8_t *bytes)
{
    (void)bytes;
    reply(link, message);
}

static int attach(struct sink *sink)
{
    struct store_sink *self = self_of(sink);
    dio_store_attach(self->store, &self->link);
    dio_decode_stage_open(&self->decoder, self->store, &self->link,
                          (struct dio_decode_stage_rules){.has_files = !sink->discards});
    return 0;
}

static void detach(struct sink *sink, bool orderly)
{
    (void)orderly;
    dio_decode_stage_close(&self_of(sink)->decoder);
    dio_store_detach(self_of(sink)->store, &self_of(sink)->link);
}

static void end_loan(struct dio_payload *payload)
{
    struct loan *loan = DIO_CONTAINER(payload, struct loan, payload);
    if (loan->order)
        sink_finish(loan->sink, loan->order);
    free(loan);
}

static int begin(struct sink *sink, struct envelope *order)
{
    uint8_t *bytes = order->payload;
    struct dio_decode_stage *decoder = &self_of(sink)->decoder;
    const struct dio_message message = order->message; /* the order may be gone at any time */
    if (!bytes)
        return dio_decode_stage_submit(decoder, &message, NULL);
    struct loan *loan = dio_must_allocate(sizeof *loan);
    *loan = (struct loan){{bytes, end_loan, .is_shared = order->client_memory != NULL,
                           .has_successor = order->has_successor},
                          sink,
                          message.type == DIO_EXTENT ? order : NULL};
    dio_list_remove(&order->in_queue); /* that list is the Streaming thread's alone */
    return dio_decode_stage_submit(decoder, &message, &loan->payload);
}

static int pump(struct sink *sink)
{
    (void)sink;
    return 0;
}

static uint64_t identity(struct sink *sink)
{
    return dio_store_identity(self_of(sink)->store);
}

static struct dio_message heartbeat(struct sink *sink)
{
    return dio_store_heartbeat(self_of(sink)->store, &self_of(sink)->link);
}

static void destroy(struct sink *sink)
{
    dio_store_close(self_of(sink)->store);
    free(sink->name);
    free(self_of(sink));
}

struct sink *sink_to_store(const struct dio_store_config *config)
{
    struct store_sink *self = dio_must_allocate(sizeof *self);
    self->sink =
        (struct sink){.connect = attach, detach, begin, pump, NULL, identity, heartbeat, destroy};
    dio_must(config->directory ? asprintf(&self->sink.name, "the directory %s", config->directory)
                               : asprintf(&self->sink.name, "nowhere (--discard)"),
             "asprintf");
    self->sink.discards = !config->directory;
    self->store = dio_store_open(config);
    if (!self->store)
        dio_die(2);
    self->link.reply = reply;
    self->link.answer = answer;
    attach(&self->sink); /* so that Main can ask for a heartbeat from the start */
    return &self->sink;
}

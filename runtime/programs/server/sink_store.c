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

static struct store_sink *self_of(struct sink *sink)
{
    return DIO_CONTAINER(sink, struct store_sink, sink);
}

static void reply(struct dio_store_link *link, const struct dio_message *message)
{
    sink_post_reply(&DIO_CONTAINER(link, struct store_sink, link)->sink, message);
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

static int begin(struct sink *sink, struct envelope *order, uint8_t *payload)
{
    struct store_sink *self = self_of(sink);
    const struct dio_message *message = &order->message;
    if (message->type != DIO_FETCH) {
        int error = dio_decode_stage_submit(&self->decoder, message, payload);
        if (!error && message->type == DIO_EXTENT)
            sink_finish(sink, order);
        return error;
    }
    struct dio_message answer = dio_store_fetch(self->store, &self->link, message, payload);
    if (dio_has_answer(&message->fetch))
        sink_post_reply(sink, &answer);
    return 0;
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
    self->link.reply = reply;
    attach(&self->sink); /* so that Main can ask for a heartbeat from the start */
    return &self->sink;
}

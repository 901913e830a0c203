#include "receiver/link.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <stdlib.h>

void link_send_heartbeat(struct link *link)
{
    struct dio_message heartbeat = dio_store_heartbeat(link->store, &link->store_link);
    if (heartbeat.heartbeat.progress != link->progress)
        link->active_ns = dio_now_ns();
    link->progress = heartbeat.heartbeat.progress;
    dio_striped_receiver_reply(link->striped, &heartbeat);
}

static void reply(struct dio_store_link *store_link, const struct dio_message *message)
{
    if (message->type == DIO_RESULT && dio_is_failure(message->failure.error))
        dio_log("a stream failed: %s", message->text);
    dio_striped_receiver_reply(DIO_CONTAINER(store_link, struct link, store_link)->striped,
                               message);
}

struct answer {
    struct dio_list in_answerer;
    struct dio_message message;
    struct buffer *buffer;
};

static void send_answer(void *context, struct dio_list *task)
{
    struct link *link = context;
    struct answer *answer = DIO_CONTAINER(task, struct answer, in_answerer);
    dio_striped_receiver_answer(link->striped, &answer->message, answer->buffer->payload.bytes);
    buffer_release(answer->buffer);
    free(answer);
}

/* The store's threads serve every link, so they never wait for the socket of one. */
static void post_answer(struct dio_store_link *store_link, const struct dio_message *message,
                        const uint8_t *bytes)
{
    struct link *link = DIO_CONTAINER(store_link, struct link, store_link);
    if (message->fetched.length == 0) {
        dio_striped_receiver_reply(link->striped, message);
        return;
    }
    struct answer *answer = dio_must_allocate(sizeof *answer);
    *answer = (struct answer){.message = *message, .buffer = buffer_hold(&link->account, bytes)};
    answer->message.text = NULL;
    dio_list_init(&answer->in_answerer);
    dio_thread_pool_submit(link->answerer, &answer->in_answerer);
}

/* An encoded block is decoded in the same buffer. */
static struct dio_room take_room(void *context, const struct dio_message *message)
{
    struct link *link = context;
    struct buffer *buffer =
        buffer_take(&link->account,
                    message->type == DIO_FETCH ? message->fetch.length : message->extent.length);
    return (struct dio_room){buffer ? buffer->payload.bytes : NULL, buffer};
}

static void return_room(void *buffer)
{
    buffer_release(buffer);
}

static int serve(void *context, const struct dio_message *message, void *token)
{
    struct link *link = context;
    struct buffer *buffer = token;
    if (buffer)
        buffer_lend(buffer);
    if (buffer && message->type == DIO_FETCH && !link->answerer)
        link->answerer = dio_must_create_thread_pool("answers", 1, send_answer, link);
    int error = dio_decode_stage_submit(&link->decoder, message, buffer ? &buffer->payload : NULL);
    link->active_ns = dio_now_ns();
    return error;
}

static void end(void *context, int error)
{
    struct link *link = context;
    if (error == -EPROTO)
        dio_log("dropping a connection that sent a damaged or senseless message");
    if (error == -ETIME)
        dio_log("dropping a link, one of whose TCP streams has fallen silent");
    link->left_streams = dio_store_has_streams(link->store, &link->store_link);
    dio_decode_stage_close(&link->decoder);
    dio_store_detach(link->store, &link->store_link);
    dio_striped_receiver_cut(link->striped); /* an answer may be waiting for the socket */
    if (link->answerer)
        dio_thread_pool_destroy(link->answerer);
    account_close(&link->account);
    link->finished = true;
    dio_event_signal(link->finished_event);
}

struct link *link_start(struct dio_store *store, struct payloads *payloads,
                        struct dio_decode_stage_rules rules, struct dio_striped_receiver *striped,
                        int finished_event)
{
    struct link *link = dio_must_allocate(sizeof *link);
    link->store = store;
    link->store_link.reply = reply;
    link->store_link.answer = post_answer;
    link->finished_event = finished_event;
    link->active_ns = dio_now_ns();
    link->striped = striped;
    dio_list_init(&link->in_receiver);
    account_open(&link->account, payloads);
    dio_store_attach(store, &link->store_link);
    dio_decode_stage_open(&link->decoder, store, &link->store_link, rules);
    dio_striped_receiver_start(
        striped, (struct dio_striped_receiver_hooks){take_room, return_room, serve, end, link});
    return link;
}

void link_join(struct link *link)
{
    dio_striped_receiver_join(link->striped);
    dio_list_remove(&link->in_receiver);
    free(link);
}

#include "net/sender.h"

#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "core/list.h"
#include "net/handshake.h"
#include "net/striped_sender.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* A fetch that has gone out. The one whose answer has begun to come is first in the list. */
struct awaited {
    struct dio_list in_sender;
    struct dio_stream_id id;
    uint8_t *room;
    size_t missing_bytes;
    struct dio_message answer; /* has a type once its bytes have begun to come */
};

struct dio_sender {
    struct dio_sender_hooks hooks;
    struct dio_list awaited;

    /* Several streams are written by threads of their own. A single one is written by the pump. */
    struct dio_striped_sender *striped;
    bool is_full, holds_payload;
    void *token;

    uint32_t count;
    struct dio_channel channels[]; /* replies come on the first */
};

struct call {
    const struct dio_link_options *options;
    const struct dio_contact *receiver;
    uint64_t link_id, deadline_ns;
    uint32_t index;
    struct dio_channel *channel;
    pthread_t thread;
    int error;
    char why[DIO_ERROR_TEXT_BYTES];
};

static void *place_call(void *argument)
{
    struct call *call = argument;
    call->error = dio_link_call(call->channel, call->options, call->receiver, call->link_id,
                                call->index, call->deadline_ns);
    snprintf(call->why, sizeof call->why, "%s", dio_error_text());
    return NULL;
}

/* Side by side, so that many streams take as many round trips as one. */
static int place_calls(struct dio_sender *sender, struct call common)
{
    struct call *calls = dio_must_allocate(sender->count * sizeof *calls);
    for (uint32_t i = 0; i < sender->count; i++) {
        calls[i] = common;
        calls[i].index = i;
        calls[i].channel = &sender->channels[i];
        if (i > 0)
            calls[i].thread = dio_must_start_thread("calling", place_call, &calls[i]);
    }
    place_call(&calls[0]);
    int error = 0;
    for (uint32_t i = 0; i < sender->count; i++) {
        if (i > 0)
            pthread_join(calls[i].thread, NULL);
        if (calls[i].error && !error)
            error = dio_fail(calls[i].error, "%s", calls[i].why);
    }
    free(calls);
    return error;
}

int dio_sender_connect(const struct dio_link_options *options, const char *contact_path,
                       struct dio_sender_hooks hooks, uint64_t deadline_ns,
                       struct dio_sender **sender)
{
    *sender = NULL;
    struct dio_contact receiver;
    int error = dio_contact_read(contact_path, DIO_ROLE_RECEIVER, &receiver);
    if (error)
        return error;
    struct dio_sender *self =
        dio_must_allocate(sizeof *self + options->streams * sizeof *self->channels);
    self->hooks = hooks;
    self->count = (uint32_t)options->streams;
    dio_list_init(&self->awaited);
    error = place_calls(self, (struct call){options, &receiver, dio_random_u64(), deadline_ns});
    dio_contact_free(&receiver);
    if (error)
        dio_sender_close(self, false);
    else if (self->count > 1)
        self->striped =
            dio_striped_sender_start(self->channels, self->count, options->stream_timeout_ns);
    *sender = error ? NULL : self;
    return error;
}

void dio_sender_close(struct dio_sender *sender, bool orderly)
{
    if (sender->striped)
        orderly = dio_striped_sender_stop(sender->striped, orderly);
    for (uint32_t i = 0; i < sender->count; i++) {
        if (orderly && !sender->is_full)
            dio_channel_close(&sender->channels[i]);
        else
            dio_channel_reset(&sender->channels[i]);
    }
    dio_list_each (awaited, &sender->awaited, struct awaited, in_sender)
        free(awaited);
    free(sender);
}

int dio_sender_send(struct dio_sender *sender, const struct dio_message *message, uint8_t *payload,
                    void *token)
{
    if (message->type == DIO_FETCH && dio_has_answer(&message->fetch)) {
        struct awaited *awaited = dio_must_allocate(sizeof *awaited);
        *awaited = (struct awaited){.id = message->stream, payload, message->fetch.length};
        dio_list_init(&awaited->in_sender);
        dio_list_move_to_end(&sender->awaited, &awaited->in_sender);
    }
    if (sender->striped) {
        dio_striped_sender_post(sender->striped, message, payload, token);
        return 0;
    }
    sender->holds_payload = message->type == DIO_EXTENT;
    sender->token = token;
    return dio_link_queue(&sender->channels[0], message, payload);
}

static int finish_answer(struct dio_sender *sender, struct awaited *awaited)
{
    int error = 0;
    if (awaited->answer.fetched.length > 0)
        error = dio_channel_receive_payload(&sender->channels[0], &awaited->room,
                                            &awaited->missing_bytes);
    if (error)
        return error;
    sender->hooks.reply(sender->hooks.context, &awaited->answer);
    dio_list_remove(&awaited->in_sender);
    free(awaited);
    return 0;
}

static struct awaited *find_awaited(struct dio_sender *sender, struct dio_stream_id id)
{
    dio_list_each (awaited, &sender->awaited, struct awaited, in_sender) {
        if (dio_same_stream(awaited->id, id) && awaited->id.epoch == id.epoch)
            return awaited;
    }
    return NULL;
}

static int receive_reply(struct dio_sender *sender)
{
    struct awaited *awaited = dio_list_first(&sender->awaited, struct awaited, in_sender);
    if (awaited && awaited->answer.type)
        return finish_answer(sender, awaited);
    struct dio_message reply;
    int error = dio_channel_receive(&sender->channels[0], &reply);
    if (error)
        return error;
    if (reply.type != DIO_FETCHED) {
        sender->hooks.reply(sender->hooks.context, &reply);
        return 0;
    }
    awaited = find_awaited(sender, reply.stream);
    if (!awaited ||
        reply.fetched.length != (reply.fetched.failure.error ? 0 : awaited->missing_bytes))
        return -EPROTO;
    dio_list_move_after(&sender->awaited, &awaited->in_sender);
    awaited->answer = reply;
    if (reply.fetched.length > 0)
        awaited->answer.text = NULL; /* it lies in the channel's input */
    return finish_answer(sender, awaited);
}

static int flush_only_stream(struct dio_sender *sender)
{
    int error = dio_channel_flush(&sender->channels[0]);
    sender->is_full = error != 0;
    if (error)
        return error;
    if (sender->holds_payload && sender->hooks.sent)
        sender->hooks.sent(sender->hooks.context, sender->token);
    sender->holds_payload = false;
    return 0;
}

int dio_sender_pump(struct dio_sender *sender)
{
    int error;
    while ((error = receive_reply(sender)) == 0)
        continue;
    if (error != -EAGAIN)
        return error;
    return sender->striped ? dio_striped_sender_collect(sender->striped, &sender->hooks)
                           : flush_only_stream(sender);
}

void dio_sender_watch(const struct dio_sender *sender, struct pollfd watched[DIO_SENDER_WATCHED])
{
    watched[0] =
        (struct pollfd){sender->channels[0].socket, sender->is_full ? POLLIN | POLLOUT : POLLIN};
    watched[1] =
        (struct pollfd){sender->striped ? dio_striped_sender_event(sender->striped) : -1, POLLIN};
}

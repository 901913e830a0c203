#include "net/striped_receiver.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "net/tcp_tuning.h"

#include <errno.h>
#include <stdlib.h>

struct stripe {
    struct dio_striped_receiver *striped;
    struct dio_channel channel;
    pthread_t thread;
    struct dio_room room; /* of the message that it has read, until that is served */
    pthread_cond_t called;
    uint64_t turn; /* that it waits for, or last had */
};

struct dio_striped_receiver {
    struct dio_striped_receiver_hooks hooks;
    uint64_t timeout_ns;
    pthread_mutex_t output_lock; /* replies go out on the first stream */

    pthread_mutex_t lock;
    uint64_t turn;
    uint32_t running;
    int error;

    uint32_t count;
    struct stripe stripes[];
};

struct dio_striped_receiver *dio_striped_receiver_create(uint32_t streams, uint64_t timeout_ns)
{
    struct dio_striped_receiver *striped =
        dio_must_allocate(sizeof *striped + streams * sizeof *striped->stripes);
    striped->count = striped->running = streams;
    striped->timeout_ns = timeout_ns;
    pthread_mutex_init(&striped->output_lock, NULL);
    pthread_mutex_init(&striped->lock, NULL);
    for (uint32_t i = 0; i < streams; i++) {
        striped->stripes[i].striped = striped;
        striped->stripes[i].turn = UINT64_MAX;
        dio_cond_init(&striped->stripes[i].called);
    }
    return striped;
}

struct dio_channel *dio_striped_receiver_channel(struct dio_striped_receiver *striped,
                                                 uint32_t index)
{
    return &striped->stripes[index].channel;
}

void dio_striped_receiver_cut(struct dio_striped_receiver *striped)
{
    for (uint32_t i = 0; i < striped->count; i++)
        shutdown(striped->stripes[i].channel.socket, SHUT_RDWR);
}

void dio_striped_receiver_reply(struct dio_striped_receiver *striped,
                                const struct dio_message *message)
{
    struct dio_channel *channel = dio_striped_receiver_channel(striped, 0);
    pthread_mutex_lock(&striped->output_lock);
    int error = dio_channel_queue(channel, message);
    error = error ? error : dio_channel_flush(channel);
    pthread_mutex_unlock(&striped->output_lock);
    if (error && error != -EAGAIN)
        dio_striped_receiver_cut(striped);
}

/* Waits without the lock, for others send replies with the whole store locked. */
void dio_striped_receiver_answer(struct dio_striped_receiver *striped,
                                 const struct dio_message *answer, const uint8_t *payload)
{
    struct dio_channel *channel = dio_striped_receiver_channel(striped, 0);
    pthread_mutex_lock(&striped->output_lock);
    int error = dio_channel_queue(channel, answer);
    if (!error)
        dio_channel_attach(channel, payload, answer->fetched.length);
    while (!error && (error = dio_channel_flush(channel)) == -EAGAIN) {
        pthread_mutex_unlock(&striped->output_lock);
        error = dio_await(channel->socket, POLLOUT, DIO_NEVER);
        pthread_mutex_lock(&striped->output_lock);
    }
    if (error) {
        dio_striped_receiver_cut(striped);
        dio_channel_attach(channel, NULL, 0);
    }
    pthread_mutex_unlock(&striped->output_lock);
}

/* Each of several streams speaks even when idle, for its silence would hold up all the others. */
static int await_input(const struct stripe *stripe)
{
    const struct dio_striped_receiver *striped = stripe->striped;
    uint64_t deadline_ns = striped->count > 1 ? dio_now_ns() + striped->timeout_ns : DIO_NEVER;
    return dio_await(stripe->channel.socket, POLLIN, deadline_ns) == 0 ? 0 : -ETIME;
}

static int read_frame(struct stripe *stripe, struct dio_message *message)
{
    int error;
    while ((error = dio_channel_receive(&stripe->channel, message)) == -EAGAIN &&
           (error = await_input(stripe)) == 0)
        continue;
    return error;
}

static int read_message(struct stripe *stripe, struct dio_message *message)
{
    int error = read_frame(stripe, message);
    if (error)
        return error;
    size_t missing = dio_block_length(message);
    if (missing == 0)
        return 0;
    const struct dio_striped_receiver_hooks *hooks = &stripe->striped->hooks;
    stripe->room = hooks->take_room(hooks->context, message);
    uint8_t *room = stripe->room.bytes;
    if (!room || message->type != DIO_EXTENT)
        return room ? 0 : -ENOMEM;
    while ((error = dio_channel_receive_payload(&stripe->channel, &room, &missing)) == -EAGAIN &&
           (error = await_input(stripe)) == 0)
        continue;
    return error;
}

static int serve(struct stripe *stripe, const struct dio_message *message)
{
    const struct dio_striped_receiver_hooks *hooks = &stripe->striped->hooks;
    void *token = stripe->room.token;
    stripe->room = (struct dio_room){0};
    return hooks->serve(hooks->context, message, token);
}

static int run_alone(struct stripe *stripe)
{
    int error = 0;
    while (!error) {
        struct dio_message message;
        error = read_message(stripe, &message);
        error = error ? error : serve(stripe, &message);
    }
    return error;
}

/* The numbers on each stream rise, so the one that is due is never behind another: no deadlock. */
static int await_turn(struct stripe *stripe, uint64_t turn)
{
    struct dio_striped_receiver *striped = stripe->striped;
    pthread_mutex_lock(&striped->lock);
    int error = turn < striped->turn ? -EPROTO : 0;
    for (uint32_t i = 0; i < striped->count; i++) {
        if (striped->stripes[i].turn == turn)
            error = -EPROTO;
    }
    stripe->turn = turn;
    while (!error && striped->turn != turn && !(error = striped->error))
        pthread_cond_wait(&stripe->called, &striped->lock);
    pthread_mutex_unlock(&striped->lock);
    return error;
}

static void pass_turn(struct dio_striped_receiver *striped)
{
    pthread_mutex_lock(&striped->lock);
    striped->turn++;
    for (uint32_t i = 0; i < striped->count; i++) {
        if (striped->stripes[i].turn == striped->turn)
            pthread_cond_signal(&striped->stripes[i].called);
    }
    pthread_mutex_unlock(&striped->lock);
}

static int take_turn(struct stripe *stripe, uint64_t turn)
{
    struct dio_message message;
    int error = read_message(stripe, &message);
    error = error ? error : await_turn(stripe, turn);
    error = error ? error : serve(stripe, &message);
    if (!error)
        pass_turn(stripe->striped);
    return error;
}

/* Returns 0 if the sender takes its leave of this stream. Others may still have messages. */
static int run_among_others(struct stripe *stripe)
{
    int error = 0;
    struct dio_message sign;
    while (!error && (error = read_frame(stripe, &sign)) == 0 && sign.type != DIO_LEAVE) {
        if (sign.type != DIO_HEARTBEAT)
            error = sign.type == DIO_PERMIT ? take_turn(stripe, sign.turn) : -EPROTO;
    }
    return error;
}

static void *run(void *argument)
{
    struct stripe *stripe = argument;
    struct dio_striped_receiver *striped = stripe->striped;
    int error = striped->count == 1 ? run_alone(stripe) : run_among_others(stripe);
    if (stripe->room.token)
        striped->hooks.return_room(stripe->room.token);
    pthread_mutex_lock(&striped->lock);
    if (error && !striped->error) {
        striped->error = error;
        dio_striped_receiver_cut(striped);
        for (uint32_t i = 0; i < striped->count; i++)
            pthread_cond_signal(&striped->stripes[i].called);
    }
    bool is_last = --striped->running == 0;
    pthread_mutex_unlock(&striped->lock);
    if (is_last)
        striped->hooks.ended(striped->hooks.context, striped->error);
    return NULL;
}

void dio_striped_receiver_start(struct dio_striped_receiver *striped,
                                struct dio_striped_receiver_hooks hooks)
{
    striped->hooks = hooks;
    dio_expect_acknowledgements(dio_striped_receiver_channel(striped, 0)->socket);
    for (uint32_t i = 0; i < striped->count; i++) {
        striped->stripes[i].thread = dio_must_start_thread("link", run, &striped->stripes[i]);
    }
}

void dio_striped_receiver_join(struct dio_striped_receiver *striped)
{
    for (uint32_t i = 0; i < striped->count; i++)
        pthread_join(striped->stripes[i].thread, NULL);
    for (uint32_t i = 0; i < striped->count; i++) {
        dio_channel_close(&striped->stripes[i].channel);
        pthread_cond_destroy(&striped->stripes[i].called);
    }
    pthread_mutex_destroy(&striped->output_lock);
    pthread_mutex_destroy(&striped->lock);
    free(striped);
}

#include "net/striped_receiver.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/system.h"
#include "net/tcp_tuning.h"

#include <errno.h>
#include <stdlib.h>

struct strand {
    struct dio_bundle *bundle;
    struct dio_channel channel;
    pthread_t thread;
    uint8_t *payload;
    size_t payload_capacity;
    pthread_cond_t called;
    uint64_t turn; /* that it waits for, or last had */
};

struct dio_bundle {
    struct dio_bundle_hooks hooks;
    uint64_t timeout_ns;
    pthread_mutex_t output_lock; /* replies go out on the first stream */

    pthread_mutex_t lock;
    uint64_t turn;
    uint32_t running;
    int error;

    uint32_t count;
    struct strand strands[];
};

struct dio_bundle *dio_bundle_create(uint32_t streams, uint64_t timeout_ns)
{
    struct dio_bundle *bundle =
        dio_must_allocate(sizeof *bundle + streams * sizeof *bundle->strands);
    bundle->count = bundle->running = streams;
    bundle->timeout_ns = timeout_ns;
    pthread_mutex_init(&bundle->output_lock, NULL);
    pthread_mutex_init(&bundle->lock, NULL);
    for (uint32_t i = 0; i < streams; i++) {
        bundle->strands[i].bundle = bundle;
        bundle->strands[i].turn = UINT64_MAX;
        dio_cond_init(&bundle->strands[i].called);
    }
    return bundle;
}

struct dio_channel *dio_bundle_channel(struct dio_bundle *bundle, uint32_t index)
{
    return &bundle->strands[index].channel;
}

void dio_bundle_cut(struct dio_bundle *bundle)
{
    for (uint32_t i = 0; i < bundle->count; i++)
        shutdown(bundle->strands[i].channel.socket, SHUT_RDWR);
}

void dio_bundle_reply(struct dio_bundle *bundle, const struct dio_message *message)
{
    struct dio_channel *channel = dio_bundle_channel(bundle, 0);
    pthread_mutex_lock(&bundle->output_lock);
    int error = dio_channel_queue(channel, message);
    error = error ? error : dio_channel_flush(channel);
    pthread_mutex_unlock(&bundle->output_lock);
    if (error && error != -EAGAIN)
        dio_bundle_cut(bundle);
}

/* Waits without the lock, for others send replies with the whole store locked. */
int dio_bundle_answer(struct dio_bundle *bundle, const struct dio_message *answer,
                      const uint8_t *payload)
{
    struct dio_channel *channel = dio_bundle_channel(bundle, 0);
    pthread_mutex_lock(&bundle->output_lock);
    int error = dio_channel_queue(channel, answer);
    if (!error)
        dio_channel_attach(channel, payload, answer->fetched.length);
    while (!error && (error = dio_channel_flush(channel)) == -EAGAIN) {
        pthread_mutex_unlock(&bundle->output_lock);
        error = dio_await(channel->socket, POLLOUT, DIO_NEVER);
        pthread_mutex_lock(&bundle->output_lock);
    }
    pthread_mutex_unlock(&bundle->output_lock);
    return error;
}

/* Each of several streams speaks even when idle, for its silence would hold up all the others. */
static int await_input(const struct strand *strand)
{
    const struct dio_bundle *bundle = strand->bundle;
    uint64_t deadline_ns = bundle->count > 1 ? dio_now_ns() + bundle->timeout_ns : DIO_NEVER;
    return dio_await(strand->channel.socket, POLLIN, deadline_ns) == 0 ? 0 : -ETIME;
}

static int read_frame(struct strand *strand, struct dio_message *message)
{
    int error;
    while ((error = dio_channel_receive(&strand->channel, message)) == -EAGAIN &&
           (error = await_input(strand)) == 0)
        continue;
    return error;
}

static int make_room(struct strand *strand, size_t size)
{
    if (size <= strand->payload_capacity)
        return 0;
    free(strand->payload);
    strand->payload = malloc(size);
    strand->payload_capacity = strand->payload ? size : 0;
    return strand->payload ? 0 : -ENOMEM;
}

static int read_message(struct strand *strand, struct dio_message *message)
{
    int error = read_frame(strand, message);
    if (error)
        return error;
    size_t missing = dio_block_length(message);
    error = make_room(strand, missing);
    if (error || message->type != DIO_EXTENT)
        return error;
    uint8_t *room = strand->payload;
    while ((error = dio_channel_receive_payload(&strand->channel, &room, &missing)) == -EAGAIN &&
           (error = await_input(strand)) == 0)
        continue;
    return error;
}

static int serve(struct strand *strand, const struct dio_message *message)
{
    const struct dio_bundle_hooks *hooks = &strand->bundle->hooks;
    return hooks->serve(hooks->context, message, strand->payload);
}

static int run_alone(struct strand *strand)
{
    int error = 0;
    while (!error) {
        struct dio_message message;
        error = read_message(strand, &message);
        error = error ? error : serve(strand, &message);
    }
    return error;
}

/* The numbers on each stream rise, so the one that is due is never behind another: no deadlock. */
static int await_turn(struct strand *strand, uint64_t turn)
{
    struct dio_bundle *bundle = strand->bundle;
    pthread_mutex_lock(&bundle->lock);
    int error = turn < bundle->turn ? -EPROTO : 0;
    for (uint32_t i = 0; i < bundle->count; i++) {
        if (bundle->strands[i].turn == turn)
            error = -EPROTO;
    }
    strand->turn = turn;
    while (!error && bundle->turn != turn && !(error = bundle->error))
        pthread_cond_wait(&strand->called, &bundle->lock);
    pthread_mutex_unlock(&bundle->lock);
    return error;
}

static void pass_turn(struct dio_bundle *bundle)
{
    pthread_mutex_lock(&bundle->lock);
    bundle->turn++;
    for (uint32_t i = 0; i < bundle->count; i++) {
        if (bundle->strands[i].turn == bundle->turn)
            pthread_cond_signal(&bundle->strands[i].called);
    }
    pthread_mutex_unlock(&bundle->lock);
}

static int take_turn(struct strand *strand, uint64_t turn)
{
    struct dio_message message;
    int error = read_message(strand, &message);
    error = error ? error : await_turn(strand, turn);
    error = error ? error : serve(strand, &message);
    if (!error)
        pass_turn(strand->bundle);
    return error;
}

/* Returns 0 if the sender takes its leave of this stream. Others may still have messages. */
static int run_among_others(struct strand *strand)
{
    int error = 0;
    struct dio_message sign;
    while (!error && (error = read_frame(strand, &sign)) == 0 && sign.type != DIO_LEAVE) {
        if (sign.type != DIO_HEARTBEAT)
            error = sign.type == DIO_TURN ? take_turn(strand, sign.turn) : -EPROTO;
    }
    return error;
}

static void *run(void *argument)
{
    struct strand *strand = argument;
    struct dio_bundle *bundle = strand->bundle;
    int error = bundle->count == 1 ? run_alone(strand) : run_among_others(strand);
    pthread_mutex_lock(&bundle->lock);
    if (error && !bundle->error) {
        bundle->error = error;
        dio_bundle_cut(bundle);
        for (uint32_t i = 0; i < bundle->count; i++)
            pthread_cond_signal(&bundle->strands[i].called);
    }
    bool is_last = --bundle->running == 0;
    pthread_mutex_unlock(&bundle->lock);
    if (is_last)
        bundle->hooks.ended(bundle->hooks.context, bundle->error);
    return NULL;
}

void dio_bundle_start(struct dio_bundle *bundle, struct dio_bundle_hooks hooks)
{
    bundle->hooks = hooks;
    dio_expect_acknowledgements(dio_bundle_channel(bundle, 0)->socket);
    for (uint32_t i = 0; i < bundle->count; i++) {
        if (dio_thread_start(&bundle->strands[i].thread, "link", run, &bundle->strands[i]) != 0)
            dio_die(1);
    }
}

void dio_bundle_join(struct dio_bundle *bundle)
{
    for (uint32_t i = 0; i < bundle->count; i++)
        pthread_join(bundle->strands[i].thread, NULL);
    for (uint32_t i = 0; i < bundle->count; i++) {
        dio_channel_close(&bundle->strands[i].channel);
        pthread_cond_destroy(&bundle->strands[i].called);
        free(bundle->strands[i].payload);
    }
    pthread_mutex_destroy(&bundle->output_lock);
    pthread_mutex_destroy(&bundle->lock);
    free(bundle);
}

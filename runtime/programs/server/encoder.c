#include "server/encoder.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A block may take this long, and a second more for each MiB: a hung hook must not stall ranks. */
#define PATIENCE_NS (5 * DIO_SECOND_NS)

enum {
    WORKERS_MAX = 8
};

struct worker {
    struct encoder *encoder;
    pthread_t thread;
    struct letter *order; /* NULL when idle, or once the block has been taken from it */
    uint64_t deadline_ns;
    bool in_hook;
};

struct encoder {
    const struct buffers *buffers;
    int bell;
    uint32_t worker_count;

    pthread_mutex_t lock;
    pthread_cond_t work;
    struct worker workers[WORKERS_MAX];
    struct dio_list waiting;
    struct dio_lineup *lineup;
    char failure[DIO_ERROR_TEXT_BYTES];
    bool stopping;
};

static void note_failure(struct encoder *encoder, const char *why)
{
    snprintf(encoder->failure, sizeof encoder->failure, "%s", why);
}

static void hand_back(struct worker *worker, uint8_t *buffer, struct dio_block block)
{
    struct letter *order = worker->order;
    if (block.codec != DIO_CODEC_NONE)
        memcpy(buffer, block.bytes, block.length);
    order->message.extent.codec = block.codec;
    order->message.extent.encoded_length = block.length;
    order->posted_ns = dio_now_ns(); /* --uplink gives no credit for the time before */
    worker->order = NULL;
    dio_bell_ring(worker->encoder->bell);
}

/* Entered and left with the lock. */
static void encode(struct worker *worker, struct letter *order, struct dio_workbench *bench)
{
    struct encoder *encoder = worker->encoder;
    struct dio_lineup *lineup = dio_lineup_hold(encoder->lineup);
    uint8_t *buffer = buffer_of(encoder->buffers, order->slot);
    struct dio_block block = {buffer, order->message.extent.length};
    dio_list_remove(&order->in_encoder);
    worker->order = order;
    worker->deadline_ns = dio_now_ns() + PATIENCE_NS + block.length * DIO_SECOND_NS / DIO_MIB;
    worker->in_hook = true;
    pthread_mutex_unlock(&encoder->lock);
    int error = dio_encode(&lineup->codecs, bench, &block);
    pthread_mutex_lock(&encoder->lock);
    worker->in_hook = false;
    if (error && lineup == encoder->lineup)
        note_failure(encoder, dio_error_text());
    if (worker->order)
        hand_back(worker, buffer, block);
    dio_lineup_release(lineup);
}

static void *run(void *argument)
{
    struct worker *worker = argument;
    struct encoder *encoder = worker->encoder;
    struct dio_workbench bench = {0};
    pthread_mutex_lock(&encoder->lock);
    while (!encoder->stopping) {
        struct letter *order = dio_list_first(&encoder->waiting, struct letter, in_encoder);
        if (order && encoder->lineup)
            encode(worker, order, &bench);
        else
            pthread_cond_wait(&encoder->work, &encoder->lock);
    }
    pthread_mutex_unlock(&encoder->lock);
    dio_workbench_free(&bench);
    return NULL;
}

struct encoder *encoder_start(const struct buffers *buffers, int bell)
{
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : WORKERS_MAX;
    struct encoder *encoder = dio_must_allocate(sizeof *encoder);
    *encoder = (struct encoder){buffers, bell, (uint32_t)dio_min((uint64_t)count, WORKERS_MAX)};
    pthread_mutex_init(&encoder->lock, NULL);
    dio_cond_init(&encoder->work);
    dio_list_init(&encoder->waiting);
    for (uint32_t i = 0; i < encoder->worker_count; i++) {
        struct worker *worker = &encoder->workers[i];
        worker->encoder = encoder;
        if (dio_thread_start(&worker->thread, "encoding", run, worker) != 0)
            dio_die(1);
    }
    return encoder;
}

static uint32_t count_in_hooks(const struct encoder *encoder)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < encoder->worker_count; i++)
        count += encoder->workers[i].in_hook;
    return count;
}

void encoder_stop(struct encoder *encoder)
{
    encoder_rest(encoder);
    pthread_mutex_lock(&encoder->lock);
    encoder->stopping = true;
    bool hung = count_in_hooks(encoder) > 0;
    pthread_cond_broadcast(&encoder->work);
    pthread_mutex_unlock(&encoder->lock);
    for (uint32_t i = 0; i < encoder->worker_count; i++) {
        if (hung) /* it ends with the process */
            pthread_detach(encoder->workers[i].thread);
        else
            pthread_join(encoder->workers[i].thread, NULL);
    }
    if (!hung)
        free(encoder);
}

uint32_t encoder_workers(const struct encoder *encoder)
{
    return encoder->worker_count;
}

void encoder_submit(struct encoder *encoder, struct letter *order)
{
    dio_list_init(&order->in_encoder);
    pthread_mutex_lock(&encoder->lock);
    dio_list_move_to_end(&encoder->waiting, &order->in_encoder);
    pthread_mutex_unlock(&encoder->lock);
    pthread_cond_signal(&encoder->work);
}

void encoder_use(struct encoder *encoder, struct dio_lineup *lineup)
{
    pthread_mutex_lock(&encoder->lock);
    struct dio_lineup *former = encoder->lineup;
    encoder->lineup = dio_lineup_hold(lineup);
    pthread_cond_broadcast(&encoder->work);
    pthread_mutex_unlock(&encoder->lock);
    dio_lineup_release(former);
}

void encoder_rest(struct encoder *encoder)
{
    encoder_use(encoder, NULL);
    pthread_mutex_lock(&encoder->lock);
    dio_list_each (order, &encoder->waiting, struct letter, in_encoder)
        dio_list_remove(&order->in_encoder);
    note_failure(encoder, "");
    pthread_mutex_unlock(&encoder->lock);
}

static struct worker *worker_of(struct encoder *encoder, const struct letter *order)
{
    for (uint32_t i = 0; i < encoder->worker_count; i++) {
        if (encoder->workers[i].order == order)
            return &encoder->workers[i];
    }
    return NULL;
}

static bool all_are_overdue(const struct encoder *encoder, uint64_t now_ns)
{
    for (uint32_t i = 0; i < encoder->worker_count; i++) {
        if (!encoder->workers[i].in_hook || now_ns < encoder->workers[i].deadline_ns)
            return false;
    }
    return true;
}

uint64_t encoder_busy_until_ns(struct encoder *encoder, struct letter *order)
{
    pthread_mutex_lock(&encoder->lock);
    uint64_t now_ns = dio_now_ns();
    struct worker *worker = worker_of(encoder, order);
    bool busy = worker || !dio_list_empty(&order->in_encoder);
    uint64_t until_ns = worker ? worker->deadline_ns : now_ns + PATIENCE_NS;
    if (busy && (now_ns >= until_ns || all_are_overdue(encoder, now_ns))) {
        note_failure(encoder, "an operator takes too long over a block");
        dio_bell_ring(encoder->bell);
        dio_list_remove(&order->in_encoder);
        if (worker)
            worker->order = NULL;
        busy = false;
    }
    pthread_mutex_unlock(&encoder->lock);
    return busy ? until_ns : 0;
}

bool encoder_take_failure(struct encoder *encoder)
{
    pthread_mutex_lock(&encoder->lock);
    bool failed = encoder->failure[0] != '\0';
    if (failed)
        dio_fail(-EIO, "%s", encoder->failure);
    note_failure(encoder, "");
    pthread_mutex_unlock(&encoder->lock);
    return failed;
}

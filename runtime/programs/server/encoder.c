#include "server/encoder.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "base/thread_pool.h"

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

/* A task for the pool, which encodes blocks until none waits. */
struct worker {
    struct dio_list in_pool;
    struct encoder *encoder;
    struct dio_scratch scratch;
    struct envelope *order; /* NULL when idle, or once the block has been taken from it */
    uint64_t deadline_ns;
    bool is_scheduled, in_hook;
};

struct encoder {
    int event;
    uint32_t worker_count;
    struct dio_thread_pool *pool;

    pthread_mutex_t lock;
    struct worker workers[WORKERS_MAX];
    struct dio_list waiting;
    struct dio_pipeline *pipeline;
    char failure[DIO_ERROR_TEXT_BYTES];
};

static void note_failure(struct encoder *encoder, const char *why)
{
    snprintf(encoder->failure, sizeof encoder->failure, "%s", why);
}

static void hand_back(struct worker *worker, uint8_t *buffer, struct dio_block block)
{
    struct envelope *order = worker->order;
    if (block.codec != DIO_CODEC_NONE)
        memcpy(buffer, block.bytes, block.length);
    order->message.extent.codec = block.codec;
    order->message.extent.encoded_length = block.length;
    order->posted_ns = dio_now_ns(); /* --uplink gives no credit for the time before */
    worker->order = NULL;
    dio_event_signal(worker->encoder->event);
}

/* Entered and left with the lock. */
static void encode(struct worker *worker, struct envelope *order)
{
    struct encoder *encoder = worker->encoder;
    struct dio_pipeline *pipeline = dio_pipeline_hold(encoder->pipeline);
    uint8_t *buffer = order->payload;
    struct dio_block block = {buffer, order->message.extent.length};
    dio_list_remove(&order->in_encoder);
    worker->order = order;
    worker->deadline_ns = dio_now_ns() + PATIENCE_NS + block.length * DIO_SECOND_NS / DIO_MIB;
    worker->in_hook = true;
    pthread_mutex_unlock(&encoder->lock);
    int error = dio_encode(&pipeline->codecs, &worker->scratch, &block);
    pthread_mutex_lock(&encoder->lock);
    worker->in_hook = false;
    if (error && pipeline == encoder->pipeline)
        note_failure(encoder, dio_error_text());
    if (worker->order)
        hand_back(worker, buffer, block);
    dio_pipeline_release(pipeline);
}

static void run(void *context, struct dio_list *task)
{
    struct encoder *encoder = context;
    struct worker *worker = DIO_CONTAINER(task, struct worker, in_pool);
    pthread_mutex_lock(&encoder->lock);
    while (encoder->pipeline && !dio_list_empty(&encoder->waiting))
        encode(worker, dio_list_first(&encoder->waiting, struct envelope, in_encoder));
    worker->is_scheduled = false;
    pthread_mutex_unlock(&encoder->lock);
}

static void schedule_workers(struct encoder *encoder, uint32_t count)
{
    for (uint32_t i = 0; i < encoder->worker_count && count > 0; i++) {
        struct worker *worker = &encoder->workers[i];
        if (worker->is_scheduled)
            continue;
        worker->is_scheduled = true;
        dio_thread_pool_submit(encoder->pool, &worker->in_pool);
        count--;
    }
}

struct encoder *encoder_start(int event)
{
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : WORKERS_MAX;
    struct encoder *encoder = dio_must_allocate(sizeof *encoder);
    *encoder = (struct encoder){event, (uint32_t)dio_min((uint64_t)count, WORKERS_MAX)};
    pthread_mutex_init(&encoder->lock, NULL);
    dio_list_init(&encoder->waiting);
    encoder->pool = dio_must_create_thread_pool("encoding", encoder->worker_count, run, encoder);
    for (uint32_t i = 0; i < encoder->worker_count; i++) {
        encoder->workers[i].encoder = encoder;
        dio_list_init(&encoder->workers[i].in_pool);
    }
    return encoder;
}

void encoder_stop(struct encoder *encoder)
{
    encoder_rest(encoder);
    bool hung = false;
    pthread_mutex_lock(&encoder->lock);
    for (uint32_t i = 0; i < encoder->worker_count; i++)
        hung |= encoder->workers[i].in_hook;
    pthread_mutex_unlock(&encoder->lock);
    if (hung) /* it ends with the process */
        return;
    dio_thread_pool_destroy(encoder->pool);
    for (uint32_t i = 0; i < encoder->worker_count; i++)
        dio_scratch_free(&encoder->workers[i].scratch);
    free(encoder);
}

uint32_t encoder_workers(const struct encoder *encoder)
{
    return encoder->worker_count;
}

void encoder_submit(struct encoder *encoder, struct envelope *order)
{
    dio_list_init(&order->in_encoder);
    pthread_mutex_lock(&encoder->lock);
    dio_list_move_to_end(&encoder->waiting, &order->in_encoder);
    schedule_workers(encoder, 1);
    pthread_mutex_unlock(&encoder->lock);
}

void encoder_use(struct encoder *encoder, struct dio_pipeline *pipeline)
{
    pthread_mutex_lock(&encoder->lock);
    struct dio_pipeline *former = encoder->pipeline;
    encoder->pipeline = dio_pipeline_hold(pipeline);
    schedule_workers(encoder, pipeline ? encoder->worker_count : 0);
    pthread_mutex_unlock(&encoder->lock);
    dio_pipeline_release(former);
}

void encoder_rest(struct encoder *encoder)
{
    encoder_use(encoder, NULL);
    pthread_mutex_lock(&encoder->lock);
    dio_list_each (order, &encoder->waiting, struct envelope, in_encoder)
        dio_list_remove(&order->in_encoder);
    note_failure(encoder, "");
    pthread_mutex_unlock(&encoder->lock);
}

static struct worker *worker_of(struct encoder *encoder, const struct envelope *order)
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

uint64_t encoder_busy_until_ns(struct encoder *encoder, struct envelope *order)
{
    pthread_mutex_lock(&encoder->lock);
    uint64_t now_ns = dio_now_ns();
    struct worker *worker = worker_of(encoder, order);
    bool busy = worker || !dio_list_empty(&order->in_encoder);
    uint64_t until_ns = worker ? worker->deadline_ns : now_ns + PATIENCE_NS;
    if (busy && (now_ns >= until_ns || all_are_overdue(encoder, now_ns))) {
        note_failure(encoder, "an operator takes too long over a block");
        dio_event_signal(encoder->event);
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

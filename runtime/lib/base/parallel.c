#include "base/parallel.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/thread_pool.h"

#include <stdio.h>
#include <stdlib.h>

struct dio_parallel {
    struct dio_thread_pool *pool;
    size_t threads_max;
};

/* It outlasts its caller until the last invitation has been taken up. */
struct loop {
    int (*body)(void *context, size_t index);
    void *context;

    pthread_mutex_t lock;
    pthread_cond_t round_ended;
    size_t next, count, running, users;
    int error;
    char message[DIO_ERROR_TEXT_BYTES];
    struct invitation {
        struct dio_list in_pool;
        struct loop *loop;
    } invitations[];
};

/* Hold the lock. */
static void run_rounds(struct loop *loop)
{
    while (loop->next < loop->count && !loop->error) {
        size_t index = loop->next++;
        loop->running++;
        pthread_mutex_unlock(&loop->lock);
        int error = loop->body(loop->context, index);
        pthread_mutex_lock(&loop->lock);
        if (error && !loop->error) {
            loop->error = error;
            snprintf(loop->message, sizeof loop->message, "%s", dio_error_text());
        }
        loop->running--;
    }
}

static void leave(struct loop *loop)
{
    bool is_last = --loop->users == 0;
    pthread_mutex_unlock(&loop->lock);
    if (is_last)
        free(loop);
}

static void help(void *context, struct dio_list *task)
{
    (void)context;
    struct loop *loop = DIO_CONTAINER(task, struct invitation, in_pool)->loop;
    pthread_mutex_lock(&loop->lock);
    run_rounds(loop);
    if (loop->running == 0)
        pthread_cond_signal(&loop->round_ended);
    leave(loop);
}

struct dio_parallel *dio_parallel_create(const char *name, size_t threads_max)
{
    struct dio_parallel *parallel = dio_must_allocate(sizeof *parallel);
    parallel->pool = dio_must_create_thread_pool(name, threads_max, help, NULL);
    parallel->threads_max = threads_max;
    return parallel;
}

void dio_parallel_destroy(struct dio_parallel *parallel)
{
    dio_thread_pool_destroy(parallel->pool);
    free(parallel);
}

void dio_parallel_after_fork(struct dio_parallel *parallel)
{
    parallel->threads_max = 0;
}

int dio_parallel_for(struct dio_parallel *parallel, size_t count,
                     int (*body)(void *context, size_t index), void *context)
{
    if (count <= 1)
        return count ? body(context, 0) : 0;
    size_t helpers = dio_min(count - 1, parallel->threads_max);
    struct loop *loop = dio_must_allocate(sizeof *loop + helpers * sizeof *loop->invitations);
    *loop = (struct loop){body, context, .count = count, .users = helpers + 1};
    pthread_mutex_init(&loop->lock, NULL);
    dio_cond_init(&loop->round_ended);
    for (size_t i = 0; i < helpers; i++) {
        loop->invitations[i].loop = loop;
        dio_list_init(&loop->invitations[i].in_pool);
        dio_thread_pool_submit(parallel->pool, &loop->invitations[i].in_pool);
    }
    pthread_mutex_lock(&loop->lock);
    run_rounds(loop);
    while (loop->running > 0)
        pthread_cond_wait(&loop->round_ended, &loop->lock);
    int error = loop->error ? dio_fail(loop->error, "%s", loop->message) : 0;
    leave(loop);
    return error;
}

#include "base/thread_pool.h"

#include "base/daemon.h"
#include "base/system.h"

#include <stdlib.h>

struct dio_thread_pool {
    const char *name;
    size_t threads_max;
    dio_perform *perform;
    void *context;

    pthread_mutex_t lock;
    pthread_cond_t submitted, idle;
    struct dio_list waiting;
    size_t unfinished, thread_count;
    bool stopping;
    pthread_t threads[];
};

static void *work(void *argument)
{
    struct dio_thread_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        struct dio_list *task = pool->waiting.next;
        if (task == &pool->waiting) {
            pthread_cond_wait(&pool->submitted, &pool->lock);
            continue;
        }
        dio_list_remove(task);
        pthread_mutex_unlock(&pool->lock);
        pool->perform(pool->context, task);
        pthread_mutex_lock(&pool->lock);
        if (--pool->unfinished == 0)
            pthread_cond_broadcast(&pool->idle);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static bool add_thread(struct dio_thread_pool *pool)
{
    int error = dio_thread_start(&pool->threads[pool->thread_count], pool->name, work, pool);
    pool->thread_count += !error;
    return !error;
}

struct dio_thread_pool *dio_thread_pool_create(const char *name, size_t threads_max,
                                               dio_perform *perform, void *context)
{
    struct dio_thread_pool *pool =
        dio_must_allocate(sizeof *pool + threads_max * sizeof(pthread_t));
    *pool = (struct dio_thread_pool){name, threads_max, perform, context};
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->submitted, NULL);
    pthread_cond_init(&pool->idle, NULL);
    dio_list_init(&pool->waiting);
    if (add_thread(pool))
        return pool;
    free(pool);
    return NULL;
}

struct dio_thread_pool *dio_must_create_thread_pool(const char *name, size_t threads_max,
                                                    dio_perform *perform, void *context)
{
    struct dio_thread_pool *pool = dio_thread_pool_create(name, threads_max, perform, context);
    if (!pool)
        dio_die(1);
    return pool;
}

/* Where no further thread can be had, the work only takes longer. */
void dio_thread_pool_submit(struct dio_thread_pool *pool, struct dio_list *task)
{
    pthread_mutex_lock(&pool->lock);
    dio_list_move_to_end(&pool->waiting, task);
    pool->unfinished++;
    if (pool->thread_count < dio_min(pool->unfinished, pool->threads_max))
        add_thread(pool);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->submitted);
}

void dio_thread_pool_wait(struct dio_thread_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    while (pool->unfinished > 0)
        pthread_cond_wait(&pool->idle, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

void dio_thread_pool_destroy(struct dio_thread_pool *pool)
{
    dio_thread_pool_wait(pool);
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->submitted);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    free(pool);
}

#include "copy/worker.h"

#include "base/daemon.h"
#include "base/system.h"

static void *run(void *argument)
{
    struct worker *worker = argument;
    pthread_mutex_lock(&worker->lock);
    while (!worker->stopping) {
        if (dio_list_empty(&worker->waiting)) {
            pthread_cond_broadcast(&worker->changed);
            pthread_cond_wait(&worker->changed, &worker->lock);
            continue;
        }
        struct dio_list *chore = worker->waiting.next;
        pthread_mutex_unlock(&worker->lock);
        worker->perform(chore);
        pthread_mutex_lock(&worker->lock);
        if (dio_list_empty(&worker->done))
            dio_bell_ring(worker->bell);
        dio_list_move_to_end(&worker->done, chore);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

void worker_start(struct worker *worker, const char *name, void (*perform)(struct dio_list *chore),
                  int bell)
{
    *worker = (struct worker){perform, bell};
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->changed, NULL);
    dio_list_init(&worker->waiting);
    dio_list_init(&worker->done);
    if (dio_thread_start(&worker->thread, name, run, worker) != 0)
        dio_die(1);
}

void worker_post(struct worker *worker, struct dio_list *chore)
{
    pthread_mutex_lock(&worker->lock);
    dio_list_move_to_end(&worker->waiting, chore);
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_broadcast(&worker->changed);
}

void worker_collect(struct worker *worker, struct dio_list *into)
{
    pthread_mutex_lock(&worker->lock);
    dio_list_move_all(into, &worker->done);
    pthread_mutex_unlock(&worker->lock);
}

void worker_collect_all(struct worker *worker, struct dio_list *into)
{
    pthread_mutex_lock(&worker->lock);
    while (!dio_list_empty(&worker->waiting))
        pthread_cond_wait(&worker->changed, &worker->lock);
    dio_list_move_all(into, &worker->done);
    pthread_mutex_unlock(&worker->lock);
}

void worker_stop(struct worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
    pthread_join(worker->thread, NULL);
}

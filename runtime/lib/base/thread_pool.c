#include "base/thread_pool.h"

#include "base/daemon.h"
#include "base/system.h"

#include <stdlib.h>

enum {
    HELPERS_MAX = 15
};

struct dio_crew {
    pthread_t helpers[HELPERS_MAX];
    size_t helper_count;

    pthread_mutex_t lock;
    pthread_cond_t work_waiting, work_done;
    struct dio_list *files;
    struct dio_file *next; /* NULL when every file has been taken */
    size_t steps_running;
    int (*step)(void *context, struct dio_file *file);
    void *context;
    bool disbanded;
};

static void take_steps(struct dio_crew *crew)
{
    for (struct dio_file *file; (file = crew->next);) {
        crew->next = dio_list_next(crew->files, file, struct dio_file, in_job);
        crew->steps_running++;
        pthread_mutex_unlock(&crew->lock);
        file->job_error = crew->step(crew->context, file);
        pthread_mutex_lock(&crew->lock);
        crew->steps_running--;
    }
}

static void *help(void *argument)
{
    struct dio_crew *crew = argument;
    pthread_mutex_lock(&crew->lock);
    while (!crew->disbanded) {
        take_steps(crew);
        if (crew->steps_running == 0)
            pthread_cond_signal(&crew->work_done);
        if (!crew->disbanded)
            pthread_cond_wait(&crew->work_waiting, &crew->lock);
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

/* One for each file but the caller's. Where no thread can be had, the work only takes longer. */
static void call_helpers(struct dio_crew *crew)
{
    size_t called = 0;
    dio_list_each (file, crew->files, struct dio_file, in_job) {
        if (file == crew->next)
            continue;
        if (called < crew->helper_count)
            pthread_cond_signal(&crew->work_waiting);
        else if (called < HELPERS_MAX &&
                 dio_thread_start(&crew->helpers[called], "sync", help, crew) == 0)
            crew->helper_count++;
        else
            return;
        called++;
    }
}

void dio_crew_run(struct dio_crew *crew, struct dio_list *files,
                  int (*step)(void *context, struct dio_file *file), void *context)
{
    pthread_mutex_lock(&crew->lock);
    crew->files = files;
    crew->next = dio_list_first(files, struct dio_file, in_job);
    crew->step = step;
    crew->context = context;
    call_helpers(crew);
    take_steps(crew);
    while (crew->steps_running > 0)
        pthread_cond_wait(&crew->work_done, &crew->lock);
    pthread_mutex_unlock(&crew->lock);
}

struct dio_crew *dio_crew_create(void)
{
    struct dio_crew *crew = dio_must_allocate(sizeof *crew);
    pthread_mutex_init(&crew->lock, NULL);
    pthread_cond_init(&crew->work_waiting, NULL);
    pthread_cond_init(&crew->work_done, NULL);
    return crew;
}

void dio_crew_destroy(struct dio_crew *crew)
{
    pthread_mutex_lock(&crew->lock);
    crew->disbanded = true;
    pthread_cond_broadcast(&crew->work_waiting);
    pthread_mutex_unlock(&crew->lock);
    for (size_t i = 0; i < crew->helper_count; i++)
        pthread_join(crew->helpers[i], NULL);
    free(crew);
}

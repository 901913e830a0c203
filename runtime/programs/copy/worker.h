/* A thread that takes chores in order and hands them back in order, so that the link never waits
 * for the source's disk. One other thread calls these. */
#pragma once

#include "core/list.h"

#include <pthread.h>

struct worker {
    void (*perform)(struct dio_list *chore);
    int bell; /* borrowed; rung when there is a chore to take back */
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct dio_list waiting, done;
    bool stopping;
};

void worker_start(struct worker *worker, const char *name, void (*perform)(struct dio_list *chore),
                  int bell);
void worker_post(struct worker *worker, struct dio_list *chore);

/* Moves the chores that are done to the end of `into`. */
void worker_collect(struct worker *worker, struct dio_list *into);

/* The same, once all are done. */
void worker_collect_all(struct worker *worker, struct dio_list *into);

/* It must be idle. */
void worker_stop(struct worker *worker);

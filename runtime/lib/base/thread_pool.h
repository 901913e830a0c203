/* Threads that take tasks, which are list nodes, in the order of their submission. All but the
 * first are started as they are needed. A pool of one also finishes its tasks in order. */
#pragma once

#include "core/list.h"

struct dio_thread_pool;

/* The task is in no list by then, and the pool does not touch it again. */
typedef void dio_perform(void *context, struct dio_list *task);

/* Where no thread can be had, the first returns NULL and the second ends the program. */
struct dio_thread_pool *dio_thread_pool_create(const char *name, size_t threads_max,
                                               dio_perform *perform, void *context);
struct dio_thread_pool *dio_must_create_thread_pool(const char *name, size_t threads_max,
                                                    dio_perform *perform, void *context);

/* Both wait until every task is done. */
void dio_thread_pool_wait(struct dio_thread_pool *pool);
void dio_thread_pool_destroy(struct dio_thread_pool *pool);

void dio_thread_pool_submit(struct dio_thread_pool *pool, struct dio_list *task);

/* Loops whose rounds run side by side, for work that mostly waits. */
#pragma once

#include "core/base.h"

struct dio_parallel;

/* Threads are started as they are needed. */
struct dio_parallel *dio_parallel_create(const char *name, size_t threads_max);
void dio_parallel_destroy(struct dio_parallel *parallel);

/* For a child of fork, which has none of the threads. Its loops run on the caller alone. */
void dio_parallel_after_fork(struct dio_parallel *parallel);

/* Calls `body` for each index below `count`, until one fails. Gives that error, with its message.
 * The caller takes part and waits for no thread to be free, so loops may nest. */
int dio_parallel_for(struct dio_parallel *parallel, size_t count,
                     int (*body)(void *context, size_t index), void *context);

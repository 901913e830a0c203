/* Whoever wants to hear of a store's commits. The store knows nothing else about them. */
#pragma once

#include "core/destination.h"

/* Whether a complete step has yet to be read, so that --keep should wait. Any thread may ask. */
typedef bool dio_step_need(int root, const char *series, uint64_t step);

struct dio_store_observer {
    /* For each directory that the destination's path leads to in its time. `root` and `directory`
     * last until `close`, which may wait for work in hand. */
    void *(*open)(int root, const char *directory);
    void (*close)(void *state);

    /* On the sync thread, around a DIO_JOB_RENAME: the files are about to get their names; and
     * then those without a `job_error` have them. The clients hear only after both. */
    void (*will_publish)(void *state, struct dio_list *files);
    void (*did_publish)(void *state, struct dio_list *files);

    dio_step_need *needs_step;
};

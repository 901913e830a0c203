/* Whoever wants to hear of a store's commits. The store knows nothing else about them. */
#pragma once

#include "core/destination.h"
#include "core/series.h"

struct dio_lease;

/* A part of a step that is getting its name. */
struct dio_publication {
    const char *series;
    uint64_t step;
    uint32_t rank;
    const void *tag;      /* its link's, or NULL */
    bool may_hold_arrays; /* false for plain bytes */
    void *note;           /* the observer's, from the first call to the second */
};

/* Whether a complete step has yet to be read, so that --keep should wait. Any thread may ask. */
typedef bool dio_step_need(int root, const char *series, uint64_t step);

struct dio_store_observer {
    /* For each writable directory that the destination's path leads to in its time. The arguments
     * last until `close`, which may wait for work in hand. */
    void *(*open)(int root, const char *directory, struct dio_lease *lease);
    void (*close)(void *state);

    /* Around a part's rename, from many threads at once. The client hears only after both. */
    void (*will_publish)(void *state, struct dio_publication *part);
    void (*did_publish)(void *state, struct dio_publication *part, bool has_name);

    dio_step_need *needs_step;
};

/*
 * The files that are under way, each through these steps:
 *
 *     ask the receiver what it holds -> compare that with the source -> lend the rest -> result
 *
 * One that the receiver has already gets its mode and times instead. Hundreds are under way at
 * once, so none waits for another's round trips.
 */
#pragma once

#include "copy/source.h"
#include "copy/tree.h"
#include "copy/worker.h"

struct errands {
    struct dio_client *client;
    struct walk *walk;
    struct progress *progress;
    uint64_t patience_ns; /* with another copy that is writing the same file */

    struct worker comparer;
    struct tree tree;
    struct dio_list homeless; /* until their directories are made */
    struct dio_list asking, resting, lending, sending, updating;
    size_t count, count_max;
    bool walked;
    bool timed_out; /* then nothing more can be done */
};

/* Set the first four fields before. */
void errands_open(struct errands *errands, int bell);
void errands_close(struct errands *errands);

/* Takes every step that is possible now. Returns when to call again at the latest. */
uint64_t errands_advance(struct errands *errands);

/* For DIO_CLIENT_FINISHED. */
void errands_conclude(struct errands *errands, const struct dio_outcome *outcome);

/* `owner` is from a stream's outcome. */
struct source *errand_source(void *owner);

static inline size_t errands_under_way(const struct errands *errands)
{
    return errands->count + errands->tree.count;
}

static inline bool errands_are_done(const struct errands *errands)
{
    return errands->walked && errands->count == 0 && tree_is_done(&errands->tree);
}

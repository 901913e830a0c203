/*
 * The files that are under way, each through these steps:
 *
 *     ask the receiver what it holds <-> compare that with the source -> lend the rest -> result
 *
 * One that the receiver has already gets its mode and times instead. Hundreds are under way at
 * once, so none waits for another's round trips.
 */
#pragma once

#include "base/queue.h"
#include "base/thread_pool.h"
#include "copy/source.h"
#include "copy/tree.h"

struct transfers {
    struct dio_client *client;
    struct walk *walk;
    struct progress *progress;
    uint64_t patience_ns; /* with another copy that is writing the same file */

    struct dio_thread_pool *comparer;
    struct dio_queue compared;
    struct tree tree;
    struct origins origins;
    struct dio_list homeless; /* until their directories are made */
    struct dio_list asking, resting, lending, sending, updating;
    size_t count, count_max;
    bool walked;
    bool timed_out; /* then nothing more can be done */
};

/* Set the first four fields before. */
void transfers_open(struct transfers *transfers, int event);
void transfers_close(struct transfers *transfers);

/* Takes every step that is possible now. Returns when to call again at the latest. */
uint64_t transfers_advance(struct transfers *transfers);

/* For DIO_CLIENT_FINISHED. */
void transfers_conclude(struct transfers *transfers, const struct dio_outcome *outcome);

/* `owner` is from a stream's outcome. */
struct source *transfer_source(void *owner);

static inline size_t transfers_under_way(const struct transfers *transfers)
{
    return transfers->count + transfers->tree.count;
}

static inline bool transfers_are_done(const struct transfers *transfers)
{
    return transfers->walked && transfers->count == 0 && tree_is_done(&transfers->tree);
}

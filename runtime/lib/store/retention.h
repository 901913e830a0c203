/* --keep: removes the steps that core/series.h finds expired. It goes by what is on disk alone, so
 * it is safe for several daemons at once, and the next one finishes what a dead one began. */
#pragma once

#include "store/cursors.h"
#include "store/observer.h"

struct dio_retention {
    struct dio_directory *directory;
    uint64_t keep;
    dio_step_need *is_needed;    /* or NULL. Such a step outlives its turn while there is room */
    struct dio_cursors *cursors; /* and so does one that a follower has yet to read */
};

/* For when `run` has completed a step. Gives -EAGAIN if an expired step has to stay for now.
 * Otherwise it fails with a message. Steps above `newest` count only if they have a completion
 * record. */
int dio_retention_prune(const struct dio_retention *retention, const char *series, uint64_t run,
                        uint64_t newest);

/* Whether this part of the step `number` would be removed, for the later parts of its own client.
 */
bool dio_retention_has_passed(const struct dio_retention *retention, const char *series,
                              uint64_t number, struct dio_provenance part);

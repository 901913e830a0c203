/* --keep: removes the steps that core/series.h finds expired, on a thread of its own so that it
 * holds up no commit. It goes by what is on disk alone, so any number of daemons may do it at once,
 * and the next one finishes what a dead one began. */
#pragma once

#include "store/directory.h"
#include "store/observer.h"

struct dio_retention;

/* A step that `is_needed`, which may be NULL, outlives its turn while there is room. */
struct dio_retention *dio_retention_start(struct dio_directory *directory, uint64_t keep,
                                          dio_step_need *is_needed);

/* Tells of a committed file, which may have completed a step. */
void dio_retention_post(struct dio_retention *retention, const char *name,
                        const struct dio_commit *commit);

/* Waits until all that was posted has been dealt with. Steps that are still needed stay. */
void dio_retention_finish(struct dio_retention *retention);

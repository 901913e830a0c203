/*
 * The daemon that publishes rank 0's part is a step's *steward*. It alone watches for the other
 * parts, writes the completion record and prunes, on a thread that holds up no commit. So a step
 * costs the other daemons nothing, however many they are.
 *
 * If a steward dies, the next step's makes up for it, and so does any daemon as it ends.
 */
#pragma once

#include "store/retention.h"

struct dio_steward;

/* With a `keep` of 0 it prunes nothing. */
struct dio_steward *dio_steward_start(struct dio_retention retention);

/* Tells of a part that has been published. */
void dio_steward_post(struct dio_steward *steward, const char *series, uint64_t step,
                      const struct dio_writer *writer);

/* Looks at all that was posted once more. Steps that are still needed stay. */
void dio_steward_finish(struct dio_steward *steward);

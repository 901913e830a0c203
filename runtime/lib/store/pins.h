/*
 * Just after a crash, the dead run's last step may become complete while the ranks of the next one
 * ask where to restart. So the first answer waits for that run's commits, and is *pinned* for a
 * while: the others get the same, through whichever daemon, and --keep leaves that step alone. Any
 * thread may call these.
 */
#pragma once

#include "store/directory.h"

struct dio_pins;

struct dio_pins *dio_pins_create(struct dio_directory *directory);

/* Removes this daemon's pins that have had their time. Destroying removes them all. */
void dio_pins_expire(struct dio_pins *pins);
void dio_pins_destroy(struct dio_pins *pins);

/* dio_latest_step, for the first question of a rank of `run`. A lone rank needs no pin, but it too
 * waits for the last run's commits. */
int dio_pinned_latest_step(struct dio_pins *pins, const char *series, uint64_t at_most,
                           uint64_t run, uint32_t ranks, struct dio_step *step);

/* The steps that are pinned against what `writing_run` completes. The caller frees them, even after
 * a failure, which has no message. */
int dio_pinned_steps(struct dio_directory *directory, const char *series, uint64_t writing_run,
                     dio_numbers *steps);

/* Removes those of dead daemons. */
void dio_pins_sweep(struct dio_directory *directory);

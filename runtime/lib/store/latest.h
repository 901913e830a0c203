/* The step of a series that a restart gets. Any thread may ask, and those who do so together share
 * one search. */
#pragma once

#include "store/catalog.h"

/* Fails with a message: -ENOENT if there is no such step. After -ENODATA, `*step` is the one in
 * doubt. */
int dio_latest_step(struct dio_catalog *catalog, const char *series, uint64_t at_most,
                    struct dio_step *step);

/* The same for this very step, whichever run wrote it. */
int dio_complete_step(struct dio_catalog *catalog, const char *series, uint64_t number,
                      struct dio_step *step);

/* The highest order of a run that has begun any of the steps, or 0. It surveys them all. */
int dio_highest_order(struct dio_catalog *catalog, const char *series, uint64_t *order);

/* Fails as dio_latest_step does when it finds nothing. */
int dio_fail_no_step(uint64_t at_most);

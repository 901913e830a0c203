/* The runs that have written a series, in their order. An entry is an empty file in the series, so
 * it goes with a copy, and one listing reads them all. Functions return a negative errno, without a
 * message. */
#pragma once

#include "store/catalog.h"

/* The caller frees `items`, even after a failure. */
int dio_runs_read(struct dio_catalog *catalog, const char *series, struct dio_runs *runs);

/* NULL if there are none. */
static inline const struct dio_run *dio_runs_last(struct dio_runs runs)
{
    return runs.count > 0 ? &runs.items[runs.count - 1] : NULL;
}

/* Durably. It removes the oldest of `runs` if they are many. */
int dio_runs_add(struct dio_catalog *catalog, const char *series, struct dio_runs runs,
                 struct dio_run entry);
void dio_runs_remove(struct dio_catalog *catalog, const char *series, struct dio_run entry);

bool dio_runs_has(struct dio_catalog *catalog, const char *series, struct dio_run entry);

/* For rank 0's part of a step that is being copied here. */
int dio_runs_note_copy(struct dio_catalog *catalog, const char *series, struct dio_writer writer,
                       uint64_t step);

/* Stands for the series in the names of what a daemon holds of it. */
uint64_t dio_series_key(const char *series);

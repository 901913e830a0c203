/* The runs that have written a series, in their order. An entry or a mark is an empty file in the
 * series, so it goes with a copy, and one listing reads them all. Functions return a negative
 * errno, without a message. */
#pragma once

#include "store/catalog.h"

/* The caller frees `items`, even after a failure. */
int dio_runs_read(struct dio_catalog *catalog, const char *series, struct dio_runs *runs);
int dio_runs_read_with_marks(struct dio_catalog *catalog, const char *series, struct dio_runs *runs,
                             struct dio_marks *marks);

/* Durably. It removes the oldest of `runs` if they are many. */
int dio_runs_add(struct dio_catalog *catalog, const char *series, struct dio_runs runs,
                 struct dio_run entry);
void dio_runs_remove(struct dio_catalog *catalog, const char *series, struct dio_run entry);

bool dio_runs_has(struct dio_catalog *catalog, const char *series, struct dio_run entry);

/* Replaces the run's lower marks of that kind. Only an end is made durable. */
int dio_runs_mark(struct dio_catalog *catalog, const char *series, struct dio_mark mark);

/* Marks the end of the run whose rank 0 is the client `leader`, if it has an entry. */
int dio_runs_end(struct dio_catalog *catalog, const char *series, uint64_t leader,
                 uint64_t steps_end);

/* For rank 0's part of a step that is being copied here. */
int dio_runs_note_copy(struct dio_catalog *catalog, const char *series, struct dio_writer writer,
                       uint64_t step);

/* Stands for the series in the names of what a daemon holds of it. */
uint64_t dio_series_key(const char *series);

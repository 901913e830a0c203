/*
 * Threads that take one slow step for many files side by side. A disk makes one flush do for all
 * the syncs that wait on it, and a parallel file system answers each in a round trip of its own, so
 * syncing files together costs little more than syncing one.
 */
#pragma once

#include "core/destination.h"

struct dio_crew;

struct dio_crew *dio_crew_create(void);
void dio_crew_destroy(struct dio_crew *crew);

/* Sets each file's `job_error` to what `step` returns for it. One thread calls this, and takes
 * part; others are started as they are first needed. */
void dio_crew_run(struct dio_crew *crew, struct dio_list *files,
                  int (*step)(void *context, struct dio_file *file), void *context);

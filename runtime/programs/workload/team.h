/* The clients of one process: a thread each, which join at once and start together. */
#pragma once

#include "workload/barrier.h"
#include "workload/contents.h"

#include <stdio.h>

struct team_options {
    FILE *csv;               /* or NULL */
    FILE *step_times;        /* or NULL */
    struct barrier *barrier; /* or NULL */
    bool show_progress, wait_for_start;
};

/* Logs whatever goes wrong, and returns the program's exit status. */
int team_play(const struct plan *plan, const struct contents *contents,
              struct team_options options);

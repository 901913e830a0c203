/*
 * Hands pending jobs to dartio-operate, which removes each when it is done. They are the daemon's
 * own, and those of dead daemons, which one idle daemon of each user looks for. One thread uses a
 * runner.
 */
#pragma once

#include "derive/pending.h"
#include "store/duty.h"

#define DIO_RUNNER_STANDBY_NS (10 * DIO_SECOND_NS)

struct dio_runner {
    struct dio_pending_jobs *jobs;
    const char *directory;
    char host[PATH_MAX + 16];
    struct dio_list unfinished; /* of its own jobs */
    struct dio_duty adopter;
    uint64_t retry_ns; /* after a job was left unfinished, no scan is due before this */
};

void dio_runner_init(struct dio_runner *runner, struct dio_pending_jobs *jobs,
                     const char *directory);
void dio_runner_destroy(struct dio_runner *runner);

/* Returns whether there were any. */
bool dio_runner_run_ready(struct dio_runner *runner);

/* Runs what was left unfinished, here or by a dead daemon. Returns when to do so again. */
uint64_t dio_runner_scan(struct dio_runner *runner);

/*
 * A daemon's own pending jobs. Parts that are published at about the same time gather in one job,
 * and share its writes and syncs. A job may run once all its parts have their names. Any thread may
 * call these.
 */
#pragma once

#include "core/list.h"
#include "derive/ledger.h"
#include "store/leased_file.h"

struct dio_pending_job {
    struct dio_list in_queue;
    struct dio_leased_file file;
    uint32_t parts_under_way;
};

struct dio_pending_jobs {
    int root;
    struct dio_lease *lease;
    pthread_mutex_t lock;
    struct dio_list queue;
    struct dio_pending_job *gathering;
};

void dio_pending_init(struct dio_pending_jobs *jobs, int root, struct dio_lease *lease);

/* Makes the outputs durable, or logs why it cannot. The job waits until it is released. */
struct dio_pending_job *dio_pending_record(struct dio_pending_jobs *jobs,
                                           const struct dio_output *outputs, size_t count);
void dio_pending_release(struct dio_pending_jobs *jobs, struct dio_pending_job *job);

/* Moves the jobs that may run to `ready`, closed, for the caller to free. */
void dio_pending_take_ready(struct dio_pending_jobs *jobs, struct dio_list *ready);

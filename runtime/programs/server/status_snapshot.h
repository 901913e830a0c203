/* The server's latest status, posted by Main for any thread to read. */
#pragma once

#include "core/message.h"

#include <pthread.h>
#include <stdatomic.h>

struct status_snapshot {
    atomic_bool master, settled;
    atomic_uint_fast64_t refusals; /* of clients that knew the secret */

    pthread_mutex_t lock;
    struct dio_status status;
    uint64_t started_ns;
    struct status_snapshot_sample {
        uint64_t time_ns, bytes_pulled, bytes_delivered;
    } older, newer; /* rates are taken since the older */
};

void status_snapshot_init(struct status_snapshot *snapshot);
void status_snapshot_post(struct status_snapshot *snapshot, const struct dio_status *status,
                          uint64_t now_ns);
struct dio_status status_snapshot_read(struct status_snapshot *snapshot);

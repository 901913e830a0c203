/* --timeline: the queues and totals over time, as CSV. */
#pragma once

#include "core/message.h"

#include <stdio.h>

struct timeline {
    FILE *file; /* or NULL */
    uint64_t interval_ns, next_ns;
};

/* `path` may be NULL. Fails with a message. */
int timeline_open(struct timeline *timeline, const char *path, uint64_t interval_ns);

/* Writes a row if one is due. */
void timeline_sample(struct timeline *timeline, const struct dio_server_stats *stats,
                     uint64_t now_ns);

/* Writes the last row. */
void timeline_close(struct timeline *timeline, const struct dio_server_stats *stats);

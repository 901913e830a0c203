/* --metrics: a Prometheus endpoint. It needs no secret, and tells only counts. */
#pragma once

#include "net/socket.h"
#include "server/status_snapshot.h"

struct metrics;

/* Exits with a message if it cannot listen. */
struct metrics *metrics_start(const struct dio_endpoint_name *name,
                              struct status_snapshot *snapshot);
void metrics_stop(struct metrics *metrics);

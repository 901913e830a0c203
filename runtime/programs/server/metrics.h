/* --metrics: a Prometheus endpoint. It needs no secret, and tells only counts. */
#pragma once

#include "os/socket.h"
#include "server/board.h"

struct metrics;

/* Exits with a message if it cannot listen. */
struct metrics *metrics_start(const struct dio_endpoint_name *name, struct board *board);
void metrics_stop(struct metrics *metrics);

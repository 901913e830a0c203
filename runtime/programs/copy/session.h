/* Drives the core's client over a link to the receiver, and calls again whenever that breaks. */
#pragma once

#include "copy/walk.h"
#include "net/link_options.h"

struct session_config {
    const char *contact_path;
    struct dio_link_options link;
    uint64_t timeout_ns;
};

/* Returns when each file of the walk has been delivered or has failed. Exits if the receiver
 * refuses the link or makes no progress. */
void session_run(const struct session_config *config, struct walk *walk, struct progress *progress);

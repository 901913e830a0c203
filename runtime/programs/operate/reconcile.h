/* Brings the outputs of a step up to date, and their statuses with them. */
#pragma once

#include "derive/snapshot.h"
#include "store/lease.h"

struct dio_host {
    struct dio_catalog catalog;
    struct dio_lease *lease;
    const char *directory; /* absolute */
    bool by_hand;          /* then what has failed is tried again */
    bool redoes;           /* and with this, what is done */
    uint64_t done, failed, incomplete;
};

/* `pending` are records of one step and one chain, by rank. An operator's failure is logged,
 * recorded and counted. This fails, with a message, only if something could not be recorded. */
int dio_reconcile(struct dio_host *host, const struct dio_output *pending, size_t count);

/* Hosts take turns at a step, so that the second finds the work done. */
#pragma once

#include "derive/ledger.h"
#include "store/lease.h"

struct dio_step_turn {
    struct dio_lease *lease;
    int directory;
    bool is_unavailable; /* the file system cannot make one, so the host goes on without */
};

/* Fails with a message, and must be closed even then. */
int dio_step_turn_open(struct dio_step_turn *turn, struct dio_lease *lease, int root,
                       struct dio_step_id step);
void dio_step_turn_close(struct dio_step_turn *turn);

/* Returns at once if the turn is this host's already. */
void dio_step_turn_await(struct dio_step_turn *turn);

/* A host that was stopped may have lost it. */
bool dio_step_turn_is_held(const struct dio_step_turn *turn);
void dio_step_turn_end(struct dio_step_turn *turn);

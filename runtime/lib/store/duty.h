/* A turn that one of a user's daemons keeps, to do a chore for them all. The others stand by, and
 * look at it seldom while its holder is seen to live. One thread uses a duty. */
#pragma once

#include "store/lease.h"

struct dio_duty {
    struct dio_lease *lease;
    int root;
    char path[64];
    uint64_t standby_ns; /* between looks at a live holder */
    bool is_held;
    uint64_t looked_ns;
    uint64_t next_look_ns; /* for a daemon that stands by */
};

void dio_duty_init(struct dio_duty *duty, struct dio_lease *lease, int root, const char *name,
                   uint64_t standby_ns);

/* Takes the duty if it is free, or makes sure that it is still this daemon's. */
bool dio_duty_hold(struct dio_duty *duty);
void dio_duty_leave(struct dio_duty *duty);

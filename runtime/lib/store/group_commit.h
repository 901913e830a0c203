/*
 * Lets threads that need the same call share one: a sync of a directory, a look at a path, an
 * append. Each gets the result of a call that began after it asked.
 *
 * A call that stalls holds up only the thread that makes it. The others soon stop waiting and make
 * another, so calls may overlap, and a cargo may be delivered twice.
 */
#pragma once

#include "core/base.h"

#include <pthread.h>

struct dio_cargo {
    const uint8_t *bytes;
    size_t size;
};

/* `cargo` is that of all who share the call, one after the other. */
typedef int dio_shared_call(void *context, struct dio_cargo cargo);

struct dio_group_commit {
    pthread_mutex_t lock;
    pthread_cond_t call_ended;
    struct dio_shared_round *gathering, *running;
    uint32_t calls_running;
    bool has_been_shared;
    uint64_t usual_ns; /* that a call takes */
};

void dio_group_commit_init(struct dio_group_commit *group);

/* All callers of one group pass the same `call`, and contexts that come to the same. */
int dio_group_commit(struct dio_group_commit *group, dio_shared_call *call, void *context,
                     struct dio_cargo cargo);

/*
 * --target and --max-writers: core/write_limiter.h, carried out. A file in a target stays where it
 * was made. What is renamed in the destination is a symbolic link to it. Any thread may call these.
 */
#pragma once

#include "core/write_limiter.h"
#include "store/lease.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

struct dio_targets {
    size_t count;                 /* 0 if files lie in the destination itself */
    char *homes[DIO_TARGETS_MAX]; /* the destination's own directory in each; absolute */
    int semaphores;               /* a directory, or -1 if writes are not managed */
    struct dio_lease *lease;
    atomic_uint_fast64_t *progress;

    pthread_mutex_t lock;
    pthread_cond_t permit_ended;
    struct dio_write_limiter limiter;
};

void dio_targets_init(struct dio_targets *targets, atomic_uint_fast64_t *progress);
void dio_targets_close(struct dio_targets *targets);

/* Creates what is missing. The home's name begins with `name`. Fails with a message. */
int dio_targets_add(struct dio_targets *targets, int root, const char *path, const char *name);

uint32_t dio_targets_choose(struct dio_targets *targets);

/* Makes an empty file in the target, and `entry` as the link to it. Both return a negative errno,
 * and the first a descriptor otherwise. */
int dio_targets_create(const struct dio_targets *targets, uint32_t target, int parent,
                       const char *entry, mode_t mode);
int dio_targets_sync_entries(const struct dio_targets *targets, uint32_t target);

struct dio_permit {
    uint32_t target;
    int slot;
};

static inline bool dio_targets_are_limited(const struct dio_targets *targets)
{
    return targets->limiter.writers_max > 0;
}

/* Waits until this thread may write or sync in the target: first for the daemon's other threads,
 * and then for other daemons. Without a limit, these do nothing. */
struct dio_permit dio_permit_take(struct dio_targets *targets, uint32_t target);
void dio_permit_end(struct dio_targets *targets, struct dio_permit permit);

/*
 * A semaphore among the daemons on a directory. Each slot is a turn (see store/lease.h). A stopped
 * holder may keep its turn for long, so when no slot has been taken for five seconds, those who
 * wait free them all. Any thread may call these.
 */
#pragma once

#include "store/lease.h"

#include <stdatomic.h>

#define DIO_SEMAPHORES DIO_RESERVED_PREFIX "/seats/"

/* Waits for one of the `count` slots of `key`, and gives its number. Counts in `progress` whenever
 * others get on. After a negative errno the caller goes on without a slot. */
int dio_semaphore_acquire(struct dio_lease *lease, int directory, uint64_t key, uint32_t count,
                          atomic_uint_fast64_t *progress);

/* `slot` may be negative. */
void dio_semaphore_release(struct dio_lease *lease, int directory, uint64_t key, int slot);

/* Frees the slots that dead daemons hold in DIO_SEMAPHORES. */
void dio_semaphore_sweep(struct dio_lease *lease, int root);

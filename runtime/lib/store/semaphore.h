/*
 * A semaphore among the daemons on a directory. A slot is an empty file, held by a lock on
 * it, which dies with its holder. A stopped holder keeps its lock, so slots that nobody has taken
 * for five seconds are replaced by new files.
 */
#pragma once

#include "core/base.h"

#include <stdatomic.h>

/* Waits for one of the `count` slots of `key`. Counts in `progress` whenever others get on. Where
 * the file system has no locks the result is negative, and the caller goes on without a slot. */
int dio_semaphore_acquire(int directory, uint64_t key, uint32_t count,
                          atomic_uint_fast64_t *progress);
void dio_semaphore_release(int slot);

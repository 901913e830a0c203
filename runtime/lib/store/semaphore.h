/*
 * A semaphore among the daemons on a directory. A seat is an empty file, and sitting is a lock on
 * it, which dies with its holder. A stopped holder keeps its lock, so seats in which nobody has sat
 * down for five seconds are replaced by new files.
 */
#pragma once

#include "core/base.h"

#include <stdatomic.h>

/* Waits for one of the `count` seats of `key`. Counts in `progress` whenever others get on. Where
 * the file system has no locks the result is negative, and the caller goes on without a seat. */
int dio_seat_take(int directory, uint64_t key, uint32_t count, atomic_uint_fast64_t *progress);
void dio_seat_leave(int seat);

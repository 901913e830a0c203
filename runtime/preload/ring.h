/* The process's buffer, which the server maps. Payloads go in and land in one order. Zeroed, there
 * is none. */
#pragma once

#include "base/shared_memory.h"
#include "net/cache_link.h"

struct ring {
    struct dio_shared_memory memory;
    uint64_t capacity_bytes;
    uint64_t start, end; /* positions; nothing before the first is in use, landed or not */
    uint64_t warm_bytes; /* of the memory, which is allocated as it is needed */
};

/* Returns the descriptor to pass on, or a negative errno. */
int ring_create(struct ring *ring, uint64_t capacity_bytes);
void ring_destroy(struct ring *ring);

struct dio_ring_header *ring_header(const struct ring *ring);

/* Returns room for up to the capacity in one piece, and its position. Or else NULL, and the
 * position that must land first. The room is in use only once it is committed. */
uint8_t *ring_reserve(struct ring *ring, uint64_t size_bytes, uint64_t *position);
void ring_commit(struct ring *ring, uint64_t position, uint64_t size_bytes);

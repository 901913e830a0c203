/* The memory behind the pool's slots. It is allocated once; a block is pulled into its buffer and
 * leaves from the same one. */
#pragma once

#include "core/pool.h"

struct buffers {
    uint8_t *memory;
    uint32_t count, block_bytes;
};

static inline uint64_t buffers_size_bytes(const struct buffers *buffers)
{
    return (uint64_t)buffers->count * buffers->block_bytes;
}

static inline uint8_t *buffer_of(const struct buffers *buffers, struct dio_slot_ref slot)
{
    return buffers->memory + (uint64_t)slot.index * buffers->block_bytes;
}

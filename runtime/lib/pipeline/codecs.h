/* One block through a chain's `encode` hooks, and back through its `decode` hooks. */
#pragma once

#include "pipeline/chain.h"

/* By their places in the chain; NULL where an operator does not encode. */
struct dio_codecs {
    const struct dio_operator *at[DIO_CHAIN_OPERATORS_MAX];
};

static inline uint8_t dio_operator_bit(size_t index)
{
    return (uint8_t)(1U << index);
}

struct dio_block {
    const uint8_t *bytes;
    uint32_t length;
    uint8_t codec; /* the operators that have encoded it, a bit for each */
};

/* One thread's room for blocks between the hooks. Zeroed, it is ready. */
struct dio_scratch {
    uint8_t *rooms[3];
    size_t room_bytes;
};

/* Fails with -ENOMEM and a message. Rooms that are never written cost no memory. */
int dio_scratch_fit(struct dio_scratch *scratch, size_t block_bytes);
void dio_scratch_free(struct dio_scratch *scratch);

/* These replace `block` by one that may lie on the scratch space, until the scratch space's next
 * use. They fail with a message, and then leave it as it was. */

/* The result is shorter, and has been seen to decode to the same bytes; or else it is the block. */
int dio_encode(const struct dio_codecs *codecs, struct dio_scratch *scratch,
               struct dio_block *block);

/* The scratch space must fit `length`, and `codecs` have every operator that the block names. */
int dio_decode(const struct dio_codecs *codecs, struct dio_scratch *scratch,
               struct dio_block *block, uint32_t length);

/* --provider local has no Fabric thread. To pull a block is to note where it lies in its client's
 * memory, from where the Streaming thread then takes it. */
#pragma once

#include "server/buffers.h"
#include "server/client_memory.h"
#include "server/mailbox.h"

/* One for each of the pool's slots. It is valid from the pull until the block is forwarded, for the
 * core does not forget a client before that. */
struct block_in_place {
    struct client_memory *memory;
    uint8_t *bytes;
};

/* Carries out a pull or a push at once, and returns whether it has succeeded. */
bool in_place_transfer(struct block_in_place *blocks, const struct buffers *buffers,
                       struct client_memory *memory, const struct dio_server_action *action);

/* Makes an extent's envelope point to its block, and hold the client's memory. */
void in_place_enclose(const struct block_in_place *blocks, struct envelope *order);

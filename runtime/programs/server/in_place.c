#include "server/in_place.h"

#include "base/checksum.h"

#include <string.h>

/* What is read back passes through the pool. Were the store to check it in the client's memory, a
 * late push from an earlier server could make a sound file look damaged. */
bool in_place_transfer(struct block_in_place *blocks, const struct buffers *buffers,
                       struct client_memory *memory, const struct dio_server_action *action)
{
    const struct dio_extent *extent = &action->message.extent;
    uint8_t *bytes = client_memory_at(memory, extent->address, extent->length);
    if (bytes && action->type == DIO_SERVER_PUSH)
        memcpy(bytes, buffer_of(buffers, action->slot), extent->length);
    client_memory_note_use(memory, extent->length);
    blocks[action->slot.index] = (struct block_in_place){memory, bytes};
    return bytes != NULL;
}

/* A dead client may have left a block without a checksum: see client_checksums.c. */
void in_place_enclose(const struct block_in_place *blocks, struct envelope *order)
{
    const struct block_in_place *block = &blocks[order->slot.index];
    struct dio_extent *extent = &order->message.extent;
    order->payload = block->bytes;
    order->client_memory = client_memory_hold(block->memory);
    if (extent->checksum == DIO_NO_CHECKSUM)
        extent->checksum = dio_checksum(block->bytes, extent->length);
}

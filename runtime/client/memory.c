#include "client/memory.h"

#include "base/system.h"

#include <errno.h>

/* Lent bytes stay here until they are durable, so this is what one sync can cover. */
#define BOUNCE_BYTES (32 * DIO_MIB)

#define DIRECT_IO_ALIGNMENT_BYTES (4 * DIO_KIB)

int dio_memory_map_private(struct dio_client_memory *memory)
{
    memory->buffer = dio_payload_map(dio_memory_readable_bytes(memory));
    return memory->buffer ? 0 : -ENOMEM;
}

int dio_memory_map_shared(struct dio_client_memory *memory, uint32_t block_bytes)
{
    uint64_t bounce_start = dio_round_up(memory->buffer_bytes + 1, DIO_HUGE_PAGE_BYTES);
    uint64_t landing_start = bounce_start + BOUNCE_BYTES;
    uint64_t log_start = landing_start + dio_round_up(memory->landing_bytes, DIO_HUGE_PAGE_BYTES);
    uint64_t log_bytes = dio_intent_log_bytes(memory->buffer_bytes, block_bytes);
    memory->fd = dio_shared_memory_create(log_start + log_bytes, &memory->shared);
    if (memory->fd < 0)
        return memory->fd;
    dio_close_on_fork_begin(&memory->not_inherited, memory->fd);
    memory->buffer = memory->shared.bytes;
    memory->bounce = memory->buffer + bounce_start;
    memory->landing = memory->buffer + landing_start;
    memory->in_place = (struct dio_in_place_config){
        DIRECT_IO_ALIGNMENT_BYTES, BOUNCE_BYTES, {memory->buffer + log_start, log_bytes}};
    int error = dio_shared_memory_own(memory->fd);
    if (error)
        dio_memory_unmap(memory);
    return error;
}

int dio_memory_map_landing(struct dio_client_memory *memory)
{
    if (!memory->landing)
        memory->landing = dio_payload_map(memory->landing_bytes);
    return memory->landing ? 0 : -ENOMEM;
}

void dio_memory_unmap(struct dio_client_memory *memory)
{
    if (dio_memory_is_shared(memory)) {
        dio_intent_log_revoke(memory->in_place.log);
        dio_shared_memory_unmap(&memory->shared);
        dio_close_on_fork_end(&memory->not_inherited);
        dio_close(&memory->fd);
    } else {
        dio_payload_unmap(memory->buffer, dio_memory_readable_bytes(memory));
        dio_payload_unmap(memory->landing, memory->landing_bytes);
    }
    *memory = (struct dio_client_memory){memory->buffer_bytes, memory->landing_bytes};
}

static void fault_in_next(uint8_t *bytes, uint64_t size_bytes, uint64_t *faulted_bytes)
{
    uint64_t step_bytes = dio_min(size_bytes - *faulted_bytes, DIO_HUGE_PAGE_BYTES);
    dio_shared_memory_fault_in(bytes + *faulted_bytes, step_bytes);
    *faulted_bytes += step_bytes;
}

bool dio_memory_fault_in_more(struct dio_client_memory *memory)
{
    if (!dio_memory_is_shared(memory) || memory->buffer_faulted_bytes == memory->buffer_bytes)
        return false;
    fault_in_next(memory->buffer, memory->buffer_bytes, &memory->buffer_faulted_bytes);
    return true;
}

uint8_t *dio_memory_bounce(struct dio_client_memory *memory, uint64_t start, uint64_t length)
{
    while (memory->bounce_faulted_bytes < start + length)
        fault_in_next(memory->bounce, BOUNCE_BYTES, &memory->bounce_faulted_bytes);
    return memory->bounce + start;
}

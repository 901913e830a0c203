#include "preload/ring.h"

/* Below this, a huge page would cost more than the small ones that it spares. */
#define WARMING_MIN_BYTES (256 * DIO_KIB)

int ring_create(struct ring *ring, uint64_t capacity_bytes)
{
    *ring = (struct ring){.capacity_bytes = capacity_bytes};
    return dio_shared_memory_create(DIO_RING_START_BYTES + capacity_bytes, &ring->memory);
}

void ring_destroy(struct ring *ring)
{
    dio_shared_memory_unmap(&ring->memory);
    *ring = (struct ring){0};
}

struct dio_ring_header *ring_header(const struct ring *ring)
{
    return (struct dio_ring_header *)ring->memory.bytes;
}

static void warm(struct ring *ring, uint64_t needed_bytes)
{
    while (needed_bytes >= WARMING_MIN_BYTES && ring->warm_bytes < needed_bytes) {
        uint64_t size_bytes =
            dio_min(DIO_HUGE_PAGE_BYTES, ring->memory.size_bytes - ring->warm_bytes);
        dio_shared_memory_fault_in(ring->memory.bytes + ring->warm_bytes, size_bytes);
        ring->warm_bytes += size_bytes;
    }
}

/* An empty ring starts again at its first byte, so only as much memory is ever touched as has been
 * pending at once. */
uint8_t *ring_reserve(struct ring *ring, uint64_t size_bytes, uint64_t *position)
{
    uint64_t capacity = ring->capacity_bytes;
    uint64_t oldest = dio_max(ring->start, ring_header(ring)->landed_position);
    uint64_t next_lap = dio_round_up(ring->end, capacity);
    if (oldest >= ring->end)
        oldest = ring->start = ring->end = next_lap;
    *position = ring->end % capacity + size_bytes <= capacity ? ring->end : next_lap;
    if (*position + size_bytes > oldest + capacity) {
        *position = dio_min(*position + size_bytes - capacity, ring->end);
        return NULL;
    }
    uint64_t offset = DIO_RING_START_BYTES + *position % capacity;
    warm(ring, offset + size_bytes);
    return ring->memory.bytes + offset;
}

void ring_commit(struct ring *ring, uint64_t position, uint64_t size_bytes)
{
    ring->end = position + size_bytes;
}

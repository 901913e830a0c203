#include "server/client_memory.h"

#include "base/daemon.h"
#include "base/system.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#define TRIM_AFTER_BYTES (8 * DIO_MIB)

struct client_memory {
    struct dio_shared_memory mapping;
    int fd;
    atomic_uint holders;
    uint64_t used_bytes; /* since it was last trimmed */
};

struct client_memory *client_memory_map(int fd)
{
    struct dio_shared_memory mapping;
    if (dio_shared_memory_accept(fd, &mapping) != 0) {
        dio_close(&fd);
        return NULL;
    }
    struct client_memory *memory = dio_must_allocate(sizeof *memory);
    memory->mapping = mapping;
    memory->fd = fd;
    return client_memory_hold(memory);
}

struct client_memory *client_memory_hold(struct client_memory *memory)
{
    if (memory)
        memory->holders++;
    return memory;
}

void client_memory_release(struct client_memory *memory)
{
    if (!memory || --memory->holders > 0)
        return;
    dio_shared_memory_unmap(&memory->mapping);
    dio_close(&memory->fd);
    free(memory);
}

bool client_memory_is_orphaned(const struct client_memory *memory)
{
    return !dio_shared_memory_has_owner(memory->fd);
}

uint8_t *client_memory_at(const struct client_memory *memory, uint64_t start, uint64_t length)
{
    uint64_t size_bytes = memory->mapping.size_bytes;
    return start <= size_bytes && length <= size_bytes - start ? memory->mapping.bytes + start
                                                               : NULL;
}

void client_memory_note_use(struct client_memory *memory, uint64_t length)
{
    memory->used_bytes += length;
}

/* Shared memory keeps its contents through this. */
void client_memory_trim(struct client_memory *memory)
{
    if (memory->used_bytes < TRIM_AFTER_BYTES)
        return;
    madvise(memory->mapping.bytes, memory->mapping.size_bytes, MADV_DONTNEED);
    memory->used_bytes = 0;
}

bool client_memory_bequest(const struct client_memory *memory, const struct dio_share *share,
                           struct dio_bequest *bequest)
{
    *bequest = (struct dio_bequest){
        .log = {client_memory_at(memory, share->log_start, share->log_bytes), share->log_bytes},
        .token = share->token,
        .memory_bytes = memory->mapping.size_bytes,
    };
    return bequest->log.memory != NULL;
}

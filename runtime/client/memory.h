/* A client's memory for payload. Its first server decides what kind: private, for a fabric to read,
 * or shared with a local server. Functions return a negative errno with a message. */
#pragma once

#include "base/shared_memory.h"
#include "client/close_on_fork.h"
#include "core/client_in_place.h"

struct dio_client_memory {
    uint64_t buffer_bytes, landing_bytes; /* for the owner to set; it zeroes the rest */
    uint8_t *buffer;                      /* NULL before the first server */
    uint8_t *landing; /* where reads arrive; if private, NULL before the first */

    /* Shared memory holds the buffer, the bounce buffer, the landing area and the intent log. */
    struct dio_shared_memory shared;
    int fd;
    struct dio_close_on_fork not_inherited; /* or a child would keep all of it allocated */
    uint8_t *bounce;
    struct dio_in_place_config in_place;
    uint64_t buffer_faulted_bytes, bounce_faulted_bytes;
};

static inline bool dio_memory_is_shared(const struct dio_client_memory *memory)
{
    return memory->shared.bytes != NULL;
}

/* What a server may read starts at the buffer. The byte after that is never written: it is for the
 * read by which a server connects. */
static inline uint64_t dio_memory_readable_bytes(const struct dio_client_memory *memory)
{
    return memory->bounce ? (uint64_t)(memory->landing - memory->buffer) : memory->buffer_bytes + 1;
}

int dio_memory_map_private(struct dio_client_memory *memory);
int dio_memory_map_shared(struct dio_client_memory *memory, uint32_t block_bytes);
int dio_memory_map_landing(struct dio_client_memory *memory);

/* Afterwards it can be mapped again. */
void dio_memory_unmap(struct dio_client_memory *memory);

/* A shared buffer is faulted in bit by bit, in the background. Returns whether some is left. */
bool dio_memory_fault_in_more(struct dio_client_memory *memory);

/* The place for a lent extent. Only a program that lends pays for the bounce buffer. */
uint8_t *dio_memory_bounce(struct dio_client_memory *memory, uint64_t start, uint64_t length);

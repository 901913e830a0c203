/*
 * Checksums of fixed chunks of a file, for the commit log. Clients cut extents where chunks end,
 * so nearly every chunk's checksum is that of an extent, already verified. Only chunks that were
 * written in pieces are read back.
 */
#pragma once

#include "core/message.h"

#include <stdatomic.h>

/* Zeroed but for `chunk_bytes`, it knows nothing. */
struct dio_chunks {
    uint64_t chunk_bytes;
    uint64_t *checksums; /* 0 where unknown */
    uint64_t count;
    uint64_t end;       /* of the extent that reaches furthest */
    uint64_t short_end; /* where the one chunk that is known but not whole ends, or 0 */
};

void dio_chunks_note(struct dio_chunks *chunks, const struct dio_extent *extent);

/* Makes `checksums` complete for a file of `size_bytes`. May choose larger chunks. Counts those it
 * reads in `progress`. */
int dio_chunks_finish(struct dio_chunks *chunks, int fd, uint64_t size_bytes,
                      atomic_uint_fast64_t *progress);
void dio_chunks_free(struct dio_chunks *chunks);

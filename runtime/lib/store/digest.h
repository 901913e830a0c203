/* One number for a range of a file, by which two sites tell whether they hold the same. It is a
 * chain over the checksums of fixed chunks. Functions return a negative errno, without a message,
 * and -ENODATA if the file is too short. */
#pragma once

#include "core/base.h"

#include <stdatomic.h>

#define DIO_DIGEST_CHUNK_BYTES DIO_MIB

/* Reads a file's chunks in order, but not its holes. Set the first four fields, and zero the rest.
 */
struct dio_chunk_reader {
    int fd;
    uint64_t chunk_bytes;
    uint64_t offset, end; /* what is left to read */

    uint8_t *buffer; /* for the caller to free */
    uint64_t hole_end, hole_checksum;
};

/* Gives the next chunk's checksum, and moves past it. */
int dio_chunk_reader_next(struct dio_chunk_reader *reader, uint64_t *checksum);

/* The digest of no chunks is 0. */
uint64_t dio_digest_add(uint64_t digest, uint64_t chunk_checksum);

/* Counts chunks in `progress`. */
int dio_digest_range(int fd, uint64_t offset, uint64_t end, atomic_uint_fast64_t *progress,
                     uint64_t *digest);

/* One number for the first bytes of a file, by which two sites tell whether they hold the same. It
 * is a chain over the checksums of fixed chunks. */
#pragma once

#include "core/base.h"

#include <stdatomic.h>

#define DIO_DIGEST_CHUNK_BYTES DIO_MIB

/* The digest of no chunks is 0. */
uint64_t dio_digest_add(uint64_t digest, uint64_t chunk_checksum);

/* Counts chunks in `progress`. Returns a negative errno, -ENODATA if the file is shorter. */
int dio_digest_file(int fd, uint64_t size_bytes, atomic_uint_fast64_t *progress, uint64_t *digest);

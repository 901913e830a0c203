#include "store/digest.h"

#include "base/checksum.h"
#include "store/chunks.h"
#include "store/fs.h"

#include <endian.h>

uint64_t dio_digest_add(uint64_t digest, uint64_t chunk_checksum)
{
    const uint64_t pair[] = {htole64(digest), htole64(chunk_checksum)};
    return dio_checksum(pair, sizeof pair);
}

int dio_digest_file(int fd, uint64_t size_bytes, atomic_uint_fast64_t *progress, uint64_t *digest)
{
    struct dio_file_status status;
    int error = dio_fs_status(fd, "", 0, &status);
    if (error || status.size_bytes < size_bytes)
        return error ? error : -ENODATA;
    struct dio_chunks chunks = {.chunk_bytes = DIO_DIGEST_CHUNK_BYTES};
    error = dio_chunks_finish(&chunks, fd, size_bytes, progress);
    *digest = 0;
    for (uint64_t i = 0; i < chunks.count; i++)
        *digest = dio_digest_add(*digest, chunks.checksums[i]);
    dio_chunks_free(&chunks);
    return error;
}

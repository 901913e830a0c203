#include "store/digest.h"

#include "base/checksum.h"
#include "base/daemon.h"
#include "store/fs.h"

#include <endian.h>
#include <stdlib.h>

/* The last chunk is always read, which shows whether the file reaches that far. */
static bool is_at_hole(struct dio_chunk_reader *reader)
{
    if (reader->end - reader->offset <= reader->chunk_bytes)
        return false;
    if (reader->offset >= reader->hole_end)
        reader->hole_end = dio_fs_hole_end(reader->fd, reader->offset);
    return reader->offset + reader->chunk_bytes <= reader->hole_end;
}

static int read_chunk(struct dio_chunk_reader *reader, size_t length, uint64_t *checksum)
{
    if (!reader->buffer)
        reader->buffer = dio_must_allocate(length);
    size_t got = length;
    int error = dio_fs_read(reader->fd, reader->buffer, &got, reader->offset);
    if (error || got < length)
        return error ? error : -ENODATA;
    *checksum = dio_checksum(reader->buffer, length);
    return 0;
}

int dio_chunk_reader_next(struct dio_chunk_reader *reader, uint64_t *checksum)
{
    size_t length = dio_min(reader->chunk_bytes, reader->end - reader->offset);
    bool is_hole = is_at_hole(reader);
    *checksum = reader->hole_checksum;
    int error = is_hole && reader->hole_checksum ? 0 : read_chunk(reader, length, checksum);
    if (is_hole)
        reader->hole_checksum = *checksum;
    reader->offset += length;
    return error;
}

uint64_t dio_digest_add(uint64_t digest, uint64_t chunk_checksum)
{
    const uint64_t pair[] = {htole64(digest), htole64(chunk_checksum)};
    return dio_checksum(pair, sizeof pair);
}

int dio_digest_range(int fd, uint64_t offset, uint64_t end, atomic_uint_fast64_t *progress,
                     uint64_t *digest)
{
    struct dio_chunk_reader reader = {fd, DIO_DIGEST_CHUNK_BYTES, offset, end};
    int error = 0;
    for (*digest = 0; reader.offset < end && !error; ++*progress) {
        uint64_t checksum;
        error = dio_chunk_reader_next(&reader, &checksum);
        *digest = dio_digest_add(*digest, checksum);
    }
    free(reader.buffer);
    return error;
}

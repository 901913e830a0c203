#include "store/chunks.h"

#include "base/checksum.h"
#include "base/daemon.h"
#include "store/fs.h"

#include <stdlib.h>
#include <string.h>

/* Bounds a file's table at 8 MiB. */
#define CHUNKS_MAX ((uint64_t)1 << 20)

static void make_room(struct dio_chunks *chunks, uint64_t count)
{
    if (count <= chunks->count)
        return;
    count = dio_max(count, dio_min(2 * chunks->count, CHUNKS_MAX));
    uint64_t *grown = dio_must_allocate(count * sizeof *grown);
    if (chunks->checksums)
        memcpy(grown, chunks->checksums, chunks->count * sizeof *grown);
    free(chunks->checksums);
    chunks->checksums = grown;
    chunks->count = count;
}

static void forget_short_chunk(struct dio_chunks *chunks)
{
    if (chunks->short_end > 0)
        chunks->checksums[chunks->short_end / chunks->chunk_bytes] = 0;
    chunks->short_end = 0;
}

void dio_chunks_note(struct dio_chunks *chunks, const struct dio_extent *extent)
{
    uint64_t end = extent->offset + extent->length;
    uint64_t first = extent->offset / chunks->chunk_bytes, last = (end - 1) / chunks->chunk_bytes;
    chunks->end = dio_max(chunks->end, end);
    uint64_t short_index = chunks->short_end / chunks->chunk_bytes;
    if (first <= short_index && short_index <= last)
        forget_short_chunk(chunks);

    for (uint64_t index = first; index <= last && index < chunks->count; index++)
        chunks->checksums[index] = 0;
    if (first != last || extent->offset % chunks->chunk_bytes != 0 || first >= CHUNKS_MAX)
        return;
    make_room(chunks, first + 1);
    if (extent->length < chunks->chunk_bytes) {
        forget_short_chunk(chunks);
        chunks->short_end = end;
    }
    chunks->checksums[first] = extent->checksum;
}

static int read_back(struct dio_chunks *chunks, int fd, uint64_t size_bytes,
                     atomic_uint_fast64_t *progress)
{
    uint8_t *buffer = NULL;
    uint64_t hole_checksum = 0, data_offset = 0;
    int error = 0;
    for (uint64_t index = 0; index < chunks->count && !error; index++) {
        if (chunks->checksums[index] != 0)
            continue;
        uint64_t offset = index * chunks->chunk_bytes;
        size_t length = dio_min(chunks->chunk_bytes, size_bytes - offset);
        if (offset >= data_offset && length == chunks->chunk_bytes)
            data_offset = dio_fs_hole_end(fd, offset);
        bool hole = length == chunks->chunk_bytes && offset + length <= data_offset;
        if (hole && hole_checksum) {
            chunks->checksums[index] = hole_checksum;
            continue;
        }
        if (!buffer)
            buffer = dio_must_allocate(dio_min(chunks->chunk_bytes, size_bytes));
        error = dio_fs_read(fd, buffer, &length, offset);
        chunks->checksums[index] = dio_checksum(buffer, length);
        ++*progress;
        if (hole)
            hole_checksum = chunks->checksums[index];
    }
    free(buffer);
    return error;
}

int dio_chunks_finish(struct dio_chunks *chunks, int fd, uint64_t size_bytes,
                      atomic_uint_fast64_t *progress)
{
    if (chunks->short_end != size_bytes)
        forget_short_chunk(chunks);
    while (size_bytes > CHUNKS_MAX * chunks->chunk_bytes) {
        dio_chunks_free(chunks);
        chunks->chunk_bytes *= 2;
    }
    uint64_t count = (size_bytes + chunks->chunk_bytes - 1) / chunks->chunk_bytes;
    make_room(chunks, count);
    chunks->count = count;
    if (size_bytes % chunks->chunk_bytes != 0 && chunks->short_end != size_bytes)
        chunks->checksums[count - 1] = 0;
    return read_back(chunks, fd, size_bytes, progress);
}

void dio_chunks_free(struct dio_chunks *chunks)
{
    free(chunks->checksums);
    *chunks = (struct dio_chunks){.chunk_bytes = chunks->chunk_bytes};
}

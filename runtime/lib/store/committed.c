#include "store/committed.h"

#include "base/checksum.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"
#include "store/identify.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int explain(int error)
{
    switch (error) {
    case -ENOENT:
    case -ENOTDIR:
        return dio_fail(-ENOENT, "no such file at the destination");
    case -ELOOP:
        return dio_fail(error, "the name passes through a symbolic link");
    case DIO_ERROR_NO_TARGET:
        return dio_fail(error, "the target that holds it is missing");
    case -EISDIR:
        return dio_fail(error, "it is a directory");
    case -ENXIO:
    case -EINVAL:
        return dio_fail(-EINVAL, "it is not a regular file");
    case -ENODATA:
        return dio_fail(error, "the commit log has no checksums for it: dartio did not write it, "
                               "or .dartio/commits did not come with it");
    default:
        return dio_fail(error, "cannot read it at the destination: %s", dio_strerror(error));
    }
}

bool dio_is_not_in_place(int error)
{
    return error == -ENOENT || error == -ELOOP || error == -EISDIR || error == -EINVAL ||
           error == -ENODATA || error == -EBADMSG;
}

static int open_and_identify(struct dio_catalog *catalog, int parent, const char *name,
                             uint64_t walk_began_ns, struct dio_committed *file)
{
    /* Without O_NONBLOCK a FIFO would wait for a writer. */
    file->fd = dio_path_open_file(catalog->root, parent, dio_path_last_part(name),
                                  O_RDONLY | O_NONBLOCK | O_NOCTTY);
    int error = file->fd < 0 ? file->fd : dio_file_status(file->fd, "", &file->status);
    if (error)
        return error;
    if (!S_ISREG(file->status.mode))
        return S_ISDIR(file->status.mode) ? -EISDIR : -EINVAL;
    fcntl(file->fd, F_SETFL, 0); /* a file that has gone to tape is worth waiting for */
    file->opened_ns = dio_now_ns();
    return dio_identify(catalog, name, walk_began_ns, file);
}

int dio_committed_open_in(struct dio_catalog *catalog, int parent, const char *name,
                          uint64_t walk_began_ns, struct dio_committed *file)
{
    *file = (struct dio_committed){.fd = -1};
    int error = parent < 0 ? parent : open_and_identify(catalog, parent, name, walk_began_ns, file);
    uint64_t committed_bytes = file->seal.provenance.commit.size_bytes;
    if (error)
        error = explain(error);
    else if (file->status.size_bytes != committed_bytes)
        error =
            dio_fail(-EBADMSG, "damaged: it has %" PRIu64 " bytes, but %" PRIu64 " were committed",
                     file->status.size_bytes, committed_bytes);
    if (error)
        dio_close(&file->fd);
    return error;
}

int dio_committed_open(struct dio_catalog *catalog, const char *name, uint64_t walk_began_ns,
                       struct dio_committed *file)
{
    int parent = dio_path_open_parent(catalog->root, name, false);
    int error = dio_committed_open_in(catalog, parent, name, walk_began_ns, file);
    dio_close(&parent);
    return error;
}

static void drop_chunk(struct dio_committed *file)
{
    free(file->chunk);
    file->chunk = NULL;
}

void dio_committed_close(struct dio_committed *file)
{
    dio_close(&file->fd);
    drop_chunk(file);
    free(file->checksums);
    file->checksums = NULL;
}

static uint64_t chunk_length(const struct dio_committed *file, uint64_t index)
{
    uint64_t chunk_bytes = file->seal.chunk_bytes;
    return dio_min(chunk_bytes, file->status.size_bytes - index * chunk_bytes);
}

static int read_chunk(const struct dio_committed *file, uint64_t index, uint8_t *bytes)
{
    uint64_t offset = index * file->seal.chunk_bytes, length = chunk_length(file, index);
    size_t got = length;
    int error = dio_read_at(file->fd, bytes, &got, offset);
    if (error)
        return explain(error);
    if (got == length && dio_checksum(bytes, length) == file->checksums[index])
        return 0;
    return dio_fail(-EBADMSG,
                    "damaged: bytes %" PRIu64 " to %" PRIu64
                    " do not match the checksum stored at commit",
                    offset, offset + length - 1);
}

static int hold_chunk(struct dio_committed *file, uint64_t index)
{
    if (file->chunk && file->chunk_index == index)
        return 0;
    drop_chunk(file);
    file->chunk = malloc(chunk_length(file, index));
    file->chunk_index = index;
    int error = file->chunk ? read_chunk(file, index, file->chunk) : explain(-ENOMEM);
    if (error)
        drop_chunk(file);
    return error;
}

static int read_within_chunk(struct dio_committed *file, uint8_t *bytes, uint64_t length,
                             uint64_t offset)
{
    uint64_t index = offset / file->seal.chunk_bytes;
    if (length == chunk_length(file, index))
        return read_chunk(file, index, bytes);
    int error = hold_chunk(file, index);
    if (!error)
        memcpy(bytes, file->chunk + offset % file->seal.chunk_bytes, length);
    return error;
}

int dio_committed_read(const struct dio_catalog *catalog, struct dio_committed *file, void *bytes,
                       uint64_t length, uint64_t offset, uint64_t *checksum)
{
    const uint64_t size_bytes = file->status.size_bytes, chunk_bytes = file->seal.chunk_bytes;
    if (offset > size_bytes || length > size_bytes - offset)
        return dio_fail(-ERANGE,
                        "%" PRIu64 " bytes at offset %" PRIu64 " reach past its end, at %" PRIu64,
                        length, offset, size_bytes);
    int error =
        file->checksums ? 0 : dio_catalog_load_checksums(catalog, &file->seal, &file->checksums);
    if (error)
        return explain(error);
    for (uint64_t done = 0, piece; done < length; done += piece) {
        piece = dio_min(length - done, chunk_bytes - (offset + done) % chunk_bytes);
        error = read_within_chunk(file, (uint8_t *)bytes + done, piece, offset + done);
        if (error)
            return error;
    }
    /* The disk fetches the next piece while this one travels. */
    if (length > 0 && offset + length < size_bytes)
        posix_fadvise(file->fd, (off_t)(offset + length), (off_t)length, POSIX_FADV_WILLNEED);
    uint64_t index = offset / chunk_bytes;
    bool is_chunk = length > 0 && offset % chunk_bytes == 0 && length == chunk_length(file, index);
    *checksum = is_chunk ? file->checksums[index] : dio_checksum(bytes, length);
    return 0;
}

uint64_t dio_committed_memory_bytes(const struct dio_committed *file)
{
    return (file->checksums ? dio_seal_chunk_count(&file->seal) * sizeof *file->checksums : 0) +
           (file->chunk ? chunk_length(file, file->chunk_index) : 0);
}

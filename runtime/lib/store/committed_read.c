/* Reading a committed file against its checksums. */
#include "base/checksum.h"
#include "base/error.h"
#include "store/committed_private.h"

#include <inttypes.h>

#define VERIFY_MEMORY_BYTES (32 * DIO_MIB)

static int load_from(struct dio_catalog *catalog, const char *name, const struct dio_seal *seal,
                     uint64_t **checksums)
{
    struct dio_folder *folder = NULL;
    bool needs_folder = !seal->in_log && dio_seal_chunk_count(seal) > DIO_BRIEF_CHECKSUMS;
    int error =
        needs_folder ? dio_folder_find(&catalog->folders, name, DIO_FOLDER_READ, &folder) : 0;
    if (!error)
        error = dio_seal_load_checksums(catalog->root, folder ? folder->fd : -1, seal, checksums);
    dio_folder_release(&folder);
    return error;
}

/* Clearing may have moved the record since the file was opened. */
int dio_committed_load_checksums(struct dio_catalog *catalog, struct dio_committed *file)
{
    if (file->checksums)
        return 0;
    uint64_t *checksums = NULL, *none = NULL;
    int error = load_from(catalog, file->name, &file->seal, &checksums);
    if (error == -ENODATA || error == -ENOENT) {
        struct dio_seal seal;
        error = dio_committed_identify_anew(catalog, file, &seal);
        error = error ? error : load_from(catalog, file->name, &seal, &checksums);
    }
    if (error)
        return dio_committed_explain(error);
    if (!atomic_compare_exchange_strong(&file->checksums, &none, checksums))
        free(checksums);
    return 0;
}

/* GCC would index the atomic pointer with a plain load. */
static uint64_t checksum_of(const struct dio_committed *file, uint64_t index)
{
    return atomic_load(&file->checksums)[index];
}

static uint64_t chunk_length(const struct dio_committed *file, uint64_t index)
{
    uint64_t chunk_bytes = file->seal.chunk_bytes;
    return dio_min(chunk_bytes, file->status.size_bytes - index * chunk_bytes);
}

/* A file is identified by cheap signs, which a commit that came just then may have fooled. */
static int fail_chunk(struct dio_catalog *catalog, const struct dio_committed *file, uint64_t index)
{
    if (dio_committed_identify_anew(catalog, file, &(struct dio_seal){0}) == -ESTALE)
        return dio_committed_explain(-ESTALE);
    uint64_t offset = index * file->seal.chunk_bytes;
    return dio_fail(-EBADMSG,
                    "damaged: bytes %" PRIu64 " to %" PRIu64
                    " do not match the checksum stored at commit",
                    offset, offset + chunk_length(file, index) - 1);
}

/* Gives -EBADMSG without a message. */
static int read_chunk(const struct dio_committed *file, uint64_t index, uint8_t *bytes)
{
    uint64_t length = chunk_length(file, index);
    size_t got = length;
    int error = dio_fs_read(file->fd, bytes, &got, index * file->seal.chunk_bytes);
    if (error)
        return error == -EBADMSG ? dio_committed_explain(-EIO) : dio_committed_explain(error);
    return got == length && dio_checksum(bytes, length) == checksum_of(file, index) ? 0 : -EBADMSG;
}

static int direct_fd_of(struct dio_catalog *catalog, struct dio_committed *file)
{
    pthread_mutex_lock(&file->opening);
    if (file->direct_fd == DIO_NOT_OPENED) {
        struct dio_folder *folder = dio_folder_recall(&catalog->folders, file->name);
        file->direct_fd =
            folder ? dio_path_open_file(catalog->root, folder->fd, dio_path_last_part(file->name),
                                        O_RDONLY | O_DIRECT | O_NONBLOCK | O_NOCTTY)
                   : -ENOENT;
        dio_folder_release(&folder);
    }
    int fd = file->direct_fd;
    pthread_mutex_unlock(&file->opening);
    return fd;
}

/* A restart reads each byte once, so the page cache would only cost a copy. It serves a file that
 * is read more often. The name may have passed to another file, which the checksum then shows. */
static bool stream_chunk(struct dio_catalog *catalog, struct dio_committed *file, uint64_t index,
                         uint8_t *bytes)
{
    uint64_t offset = index * file->seal.chunk_bytes, length = chunk_length(file, index);
    if (catalog->kind == DIO_FS_MEMORY || !dio_fs_suits_direct(bytes, length, offset) ||
        atomic_fetch_add(&file->streamed_bytes, length) + length > file->status.size_bytes)
        return false;
    int fd = direct_fd_of(catalog, file);
    size_t got = length;
    return fd >= 0 && dio_fs_read(fd, bytes, &got, offset) == 0 && got == length &&
           dio_checksum(bytes, length) == checksum_of(file, index);
}

static bool copy_from_held(struct dio_committed *file, uint8_t *bytes, uint64_t length,
                           uint64_t offset)
{
    pthread_mutex_lock(&file->lock);
    bool is_held = file->chunk && file->chunk_index == offset / file->seal.chunk_bytes;
    if (is_held)
        memcpy(bytes, file->chunk + offset % file->seal.chunk_bytes, length);
    pthread_mutex_unlock(&file->lock);
    return is_held;
}

static void hold(struct dio_committed *file, uint8_t *chunk, uint64_t index)
{
    pthread_mutex_lock(&file->lock);
    free(file->chunk);
    file->chunk = chunk;
    file->chunk_index = index;
    pthread_mutex_unlock(&file->lock);
}

static int read_within_chunk(struct dio_catalog *catalog, struct dio_committed *file,
                             uint8_t *bytes, uint64_t length, uint64_t offset)
{
    uint64_t index = offset / file->seal.chunk_bytes;
    if (length == chunk_length(file, index))
        return stream_chunk(catalog, file, index, bytes) ? 0 : read_chunk(file, index, bytes);
    if (copy_from_held(file, bytes, length, offset))
        return 0;
    uint8_t *chunk = malloc(chunk_length(file, index));
    if (!chunk)
        return dio_committed_explain(-ENOMEM);
    int error = read_chunk(file, index, chunk);
    if (error) {
        free(chunk);
        return error;
    }
    memcpy(bytes, chunk + offset % file->seal.chunk_bytes, length);
    hold(file, chunk, index);
    return 0;
}

int dio_committed_read(struct dio_catalog *catalog, struct dio_committed *file, void *bytes,
                       uint64_t length, uint64_t offset, uint64_t *checksum)
{
    const uint64_t size_bytes = file->status.size_bytes, chunk_bytes = file->seal.chunk_bytes;
    if (offset > size_bytes || length > size_bytes - offset)
        return dio_fail(-ERANGE,
                        "%" PRIu64 " bytes at offset %" PRIu64 " reach past its end, at %" PRIu64,
                        length, offset, size_bytes);
    int error = dio_committed_load_checksums(catalog, file);
    for (uint64_t done = 0, piece; done < length && !error; done += piece) {
        piece = dio_min(length - done, chunk_bytes - (offset + done) % chunk_bytes);
        error = read_within_chunk(catalog, file, (uint8_t *)bytes + done, piece, offset + done);
        if (error == -EBADMSG)
            return fail_chunk(catalog, file, (offset + done) / chunk_bytes);
    }
    if (error)
        return error;
    uint64_t index = offset / chunk_bytes;
    bool is_chunk = length > 0 && offset % chunk_bytes == 0 && length == chunk_length(file, index);
    *checksum = is_chunk ? checksum_of(file, index) : dio_checksum(bytes, length);
    return 0;
}

/* Verifying. Each reader takes the next chunk, with a buffer of its own. */

struct verification {
    struct dio_committed *file;
    void (*on_progress)(void *context, uint64_t bytes);
    void *context;

    pthread_mutex_t lock;
    uint64_t next, end; /* chunks; a damaged one becomes the end */
    uint64_t hole_checksum, hole_end;
};

/* Only a chunk that was committed as zeros can be a hole, so dense files cost no further calls. */
static bool is_hole(struct verification *self, uint64_t index)
{
    const struct dio_committed *file = self->file;
    uint64_t offset = index * file->seal.chunk_bytes, end = offset + file->seal.chunk_bytes;
    if (checksum_of(file, index) != self->hole_checksum || end > file->status.size_bytes)
        return false;
    if (offset >= self->hole_end)
        self->hole_end = dio_fs_hole_end(file->fd, offset);
    return end <= self->hole_end;
}

static int verify_chunks(void *context, size_t reader)
{
    (void)reader;
    struct verification *self = context;
    uint8_t *buffer = dio_must_allocate(chunk_length(self->file, 0));
    int error = 0;
    pthread_mutex_lock(&self->lock);
    while (self->next < self->end && !error) {
        uint64_t index = self->next++;
        if (!is_hole(self, index)) {
            pthread_mutex_unlock(&self->lock);
            error = read_chunk(self->file, index, buffer);
            pthread_mutex_lock(&self->lock);
        }
        self->end = error ? dio_min(self->end, index) : self->end;
        self->on_progress(self->context, chunk_length(self->file, index));
    }
    pthread_mutex_unlock(&self->lock);
    free(buffer);
    return error;
}

static uint64_t checksum_of_zeros(uint64_t size_bytes)
{
    void *zeros = dio_must_allocate(size_bytes);
    uint64_t checksum = dio_checksum(zeros, size_bytes);
    free(zeros);
    return checksum;
}

int dio_committed_verify(struct dio_catalog *catalog, struct dio_committed *file,
                         void (*on_progress)(void *context, uint64_t bytes), void *context)
{
    int error = dio_committed_load_checksums(catalog, file);
    if (error)
        return error;
    /* It is the disk that is in question, not what the kernel remembers of it. */
    dio_fs_advise(file->fd, DIO_FS_DROP_CACHE, 0, 0);
    uint64_t count = dio_seal_chunk_count(&file->seal), chunk_bytes = file->seal.chunk_bytes;
    struct verification self = {file, on_progress, context, .end = count,
                                .hole_checksum = count > 1 ? checksum_of_zeros(chunk_bytes) : 0};
    pthread_mutex_init(&self.lock, NULL);
    uint64_t readers =
        dio_min(count, dio_max(1, VERIFY_MEMORY_BYTES / dio_max(chunk_bytes, DIO_MIB)));
    error = dio_parallel_for(catalog->parallel, readers, verify_chunks, &self);
    return error == -EBADMSG ? fail_chunk(catalog, file, self.end) : error;
}

uint64_t dio_committed_memory_bytes(const struct dio_committed *file)
{
    return dio_seal_chunk_count(&file->seal) * sizeof *file->checksums + chunk_length(file, 0);
}

#include "copy/source.h"

#include "base/checksum.h"
#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "base/user_group.h"
#include "copy/acl.h"
#include "store/path.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* Linux stamps files by a clock that ticks at least every 10 ms. */
#define FINE_TICK_NS (20 * DIO_MILLISECOND_NS)

/* A write within the same tick as the last one would leave the times as they are. */
static void outwait_tick(struct timespec changed)
{
    int64_t tick_ns = (int64_t)(changed.tv_nsec == 0 ? DIO_TIMESTAMP_TICK_MAX_NS : FINE_TICK_NS);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t age_ns =
        (now.tv_sec - changed.tv_sec) * (int64_t)DIO_SECOND_NS + now.tv_nsec - changed.tv_nsec;
    if (llabs(age_ns) < tick_ns)
        dio_sleep_until(dio_now_ns() + (uint64_t)(tick_ns - age_ns));
}

static int examine(int fd, struct stat *status)
{
    if (fd < 0 || fstat(fd, status) != 0)
        return dio_fail_errno("cannot read it");
    if (!S_ISREG(status->st_mode))
        return dio_fail(-EINVAL, "it is no longer a regular file");
    return 0;
}

struct dio_metadata metadata_of(const char *path, const struct stat *status)
{
    return (struct dio_metadata){
        .has_mode = true,
        .has_times = true,
        .mode = mode_without_acl(path, status->st_mode) & DIO_MODE_BITS,
        .group_tag = dio_user_group_tag(status->st_gid),
        .accessed = {(uint64_t)status->st_atim.tv_sec, (uint32_t)status->st_atim.tv_nsec},
        .modified = {(uint64_t)status->st_mtim.tv_sec, (uint32_t)status->st_mtim.tv_nsec},
    };
}

struct source *source_open(struct origins *origins, const char *path)
{
    /* Without O_NONBLOCK, a FIFO that has taken its place would wait for a writer. */
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status = {0};
    struct origin origin;
    if (examine(fd, &status) != 0 || origins_find(origins, path, &origin) != 0) {
        dio_close(&fd);
        return NULL;
    }
    fcntl(fd, F_SETFL, 0);
    posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    outwait_tick(status.st_ctim);
    struct source *source = dio_must_allocate(sizeof *source);
    *source = (struct source){fd,
                              (uint64_t)status.st_size,
                              status.st_mtim,
                              status.st_ctim,
                              metadata_of(path, &status),
                              .is_sparse = status.st_blocks * S_BLKSIZE < status.st_size,
                              .origin = origin};
    source->unverified = (struct dio_chunk_reader){fd, origin.chunk_bytes, 0, origin.size_bytes};
    if (origin.version && origin.size_bytes != source->size_bytes)
        source->error = SOURCE_DAMAGED;
    return source_hold(source);
}

struct source *source_hold(struct source *source)
{
    source->references++;
    return source;
}

void source_release(struct source *source)
{
    if (!source || --source->references > 0)
        return;
    close(source->fd);
    free(source->origin.checksums);
    free(source->unverified.buffer);
    free(source);
}

struct dio_range source_next_data(const struct source *source, uint64_t offset)
{
    const uint64_t size = source->size_bytes;
    if (!source->is_sparse)
        return (struct dio_range){offset, size};
    off_t start = lseek(source->fd, (off_t)offset, SEEK_DATA);
    if (start < 0)
        return (struct dio_range){errno == ENXIO ? size : offset, size};
    off_t end = lseek(source->fd, start, SEEK_HOLE);
    return (struct dio_range){dio_min((uint64_t)start, size),
                              end <= start ? size : dio_min((uint64_t)end, size)};
}

static int note(struct source *source, int error)
{
    atomic_compare_exchange_strong(&source->error, &(int){0}, error);
    return source->error;
}

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* The time of the last change of status is the one that nobody can set back. */
int source_check(struct source *source)
{
    struct stat now;
    if (fstat(source->fd, &now) != 0)
        return note(source, -errno);
    bool same = (uint64_t)now.st_size == source->size_bytes &&
                same_time(now.st_mtim, source->modified) && same_time(now.st_ctim, source->changed);
    return note(source, same ? 0 : SOURCE_CHANGED);
}

/* `offset` and `size` are those of bytes that have just been read. */
struct block {
    const uint8_t *bytes;
    uint64_t offset, size;
};

static uint64_t next_chunk_end(const struct dio_chunk_reader *reader)
{
    return dio_min(reader->offset + reader->chunk_bytes, reader->end);
}

static int verify_chunk(struct source *source, struct block block)
{
    struct dio_chunk_reader *reader = &source->unverified;
    uint64_t start = reader->offset, end = next_chunk_end(reader), checksum;
    int error = 0;
    if (start >= block.offset)
        checksum = dio_checksum(block.bytes + (start - block.offset), end - start);
    else
        error = dio_chunk_reader_next(reader, &checksum);
    if (!error && checksum != source->origin.checksums[start / reader->chunk_bytes])
        error = SOURCE_DAMAGED;
    reader->offset = error ? start : end;
    return error && source_check(source) == 0 ? note(source, error) : source->error;
}

/* A chunk that began before the block is read again, usually from the page cache. A chunk can be
 * large, and many files wait, so its buffer goes once there is no more use for it. */
static int verify_through(struct source *source, struct block block)
{
    struct dio_chunk_reader *reader = &source->unverified;
    while (!source->error && reader->offset < reader->end &&
           next_chunk_end(reader) <= block.offset + block.size)
        verify_chunk(source, block);
    if (!block.bytes || reader->offset == reader->end) {
        free(reader->buffer);
        reader->buffer = NULL;
    }
    return source->error;
}

int source_verify(struct source *source, uint64_t end)
{
    return verify_through(source, (struct block){NULL, end});
}

/* Looks at the status each time, so as not to send the rest of a large file in vain. */
int source_read(struct source *source, void *bytes, size_t size, uint64_t offset)
{
    if (source_check(source) != 0)
        return source->error;
    size_t got = size;
    int error = dio_fs_read(source->fd, bytes, &got, offset);
    note(source, error || got == size ? error : SOURCE_CHANGED);
    return verify_through(source, (struct block){bytes, offset, size});
}

/* Some files, like those in /proc, hold more than their status says. */
int source_confirm(struct source *source)
{
    char beyond;
    if (pread(source->fd, &beyond, 1, (off_t)source->size_bytes) > 0)
        return note(source, SOURCE_CHANGED);
    source_verify(source, source->size_bytes);
    return source_check(source);
}

const char *source_explain(const struct source *source)
{
    const struct dio_chunk_reader *reader = &source->unverified;
    if (source->error == SOURCE_CHANGED)
        return "it keeps changing while it is being read";
    if (source->error != SOURCE_DAMAGED)
        return dio_strerror(source->error);
    if (source->size_bytes != source->origin.size_bytes)
        dio_fail(-EBADMSG, "damaged: it has %" PRIu64 " bytes, but %" PRIu64 " were committed",
                 source->size_bytes, source->origin.size_bytes);
    else
        dio_fail(-EBADMSG,
                 "damaged: bytes %" PRIu64 " to %" PRIu64
                 " do not match the checksum stored at commit",
                 reader->offset, next_chunk_end(reader) - 1);
    return dio_error_text();
}

#include "copy/source.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "base/user_group.h"
#include "store/path.h"

#include <fcntl.h>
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

struct dio_metadata metadata_of(const struct stat *status)
{
    return (struct dio_metadata){
        .has_mode = true,
        .has_times = true,
        .mode = status->st_mode & DIO_MODE_BITS,
        .group_tag = dio_user_group_tag(status->st_gid),
        .accessed = {(uint64_t)status->st_atim.tv_sec, (uint32_t)status->st_atim.tv_nsec},
        .modified = {(uint64_t)status->st_mtim.tv_sec, (uint32_t)status->st_mtim.tv_nsec},
    };
}

struct source *source_open(const char *path)
{
    /* Without O_NONBLOCK, a FIFO that has taken its place would wait for a writer. */
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status = {0};
    if (examine(fd, &status) != 0) {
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
                              metadata_of(&status),
                              .is_sparse = status.st_blocks * S_BLKSIZE < status.st_size};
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
static int check_status(struct source *source)
{
    struct stat now;
    if (fstat(source->fd, &now) != 0)
        return note(source, -errno);
    bool same = (uint64_t)now.st_size == source->size_bytes &&
                same_time(now.st_mtim, source->modified) && same_time(now.st_ctim, source->changed);
    return note(source, same ? 0 : SOURCE_CHANGED);
}

/* Looks at the status each time, so as not to send the rest of a large file in vain. */
int source_read(struct source *source, void *bytes, size_t size, uint64_t offset)
{
    if (check_status(source) != 0)
        return source->error;
    size_t got = size;
    int error = dio_read_at(source->fd, bytes, &got, offset);
    return note(source, error || got == size ? error : SOURCE_CHANGED);
}

/* Some files, like those in /proc, hold more than their status says. */
int source_confirm(struct source *source)
{
    char beyond;
    if (pread(source->fd, &beyond, 1, (off_t)source->size_bytes) > 0)
        return note(source, SOURCE_CHANGED);
    return check_status(source);
}

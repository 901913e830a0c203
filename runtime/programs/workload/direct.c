#include "workload/direct.h"

#include "base/clock.h"
#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    TURNS_PER_SECOND = 500, /* on the uplink: often enough to be fair, seldom enough to be cheap */
    TURN_MIN_BYTES = 4096,
};

static uint64_t turn_bytes(const struct direct *direct)
{
    uint64_t rate = direct->uplink_bytes_per_s;
    return rate ? dio_max(rate / TURNS_PER_SECOND, TURN_MIN_BYTES) : UINT64_MAX;
}

/* Waits until the uplink has carried these bytes, and returns when that was. A file's turn may
 * begin where its last one ended, at `ready_ns`, so waking late costs no bandwidth. */
static uint64_t take_turn(struct direct *direct, uint64_t size_bytes, uint64_t ready_ns)
{
    if (!direct->uplink_bytes_per_s)
        return ready_ns;
    uint64_t turn_ns =
        (uint64_t)((double)size_bytes * (double)DIO_SECOND_NS / (double)direct->uplink_bytes_per_s);
    uint_fast64_t free_ns = direct->free_ns;
    uint64_t end_ns;
    do
        end_ns = dio_max(free_ns, ready_ns) + turn_ns;
    while (!atomic_compare_exchange_weak(&direct->free_ns, &free_ns, end_ns));
    dio_sleep_until(end_ns);
    return end_ns;
}

/* From the innermost, so that a new step costs one call. Leaves errno set if it fails. */
// NOLINTNEXTLINE(misc-no-recursion): once for each missing directory
static bool make_parents(char *path)
{
    char *slash = strrchr(path, '/');
    if (!slash || slash == path)
        return false;
    *slash = '\0';
    bool exists =
        mkdir(path, 0777) == 0 || errno == EEXIST ||
        (errno == ENOENT && make_parents(path) && (mkdir(path, 0777) == 0 || errno == EEXIST));
    *slash = '/';
    return exists;
}

static int open_file(const struct direct *direct, const struct file *file, int flags)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", direct->directory, file->name) >= (int)sizeof path)
        return dio_fail(-ENAMETOOLONG, "the path of %s is too long", file->name);
    int fd = open(path, flags | O_CLOEXEC, 0666);
    if (fd < 0 && errno == ENOENT && (flags & O_CREAT) && make_parents(path))
        fd = open(path, flags | O_CLOEXEC, 0666);
    return fd < 0 ? dio_fail_errno("cannot open %s", path) : fd;
}

static int write_contents(struct direct *direct, const struct contents *contents,
                          const struct file *file, int fd)
{
    uint64_t ready_ns = dio_now_ns();
    for (uint64_t offset = 0; offset < file->size_bytes;) {
        struct piece piece = contents_piece(contents, file, offset);
        ssize_t count = write(fd, piece.bytes, dio_min(piece.size_bytes, turn_bytes(direct)));
        if (count < 0)
            return dio_fail_errno("cannot write %s", file->name);
        ready_ns = take_turn(direct, (uint64_t)count, ready_ns);
        offset += (uint64_t)count;
    }
    return fsync(fd) == 0 ? 0 : dio_fail_errno("cannot sync %s", file->name);
}

int direct_write(struct direct *direct, const struct contents *contents, const struct file *file)
{
    int fd = open_file(direct, file, O_WRONLY | O_CREAT | O_TRUNC);
    if (fd < 0)
        return fd;
    int error = write_contents(direct, contents, file, fd);
    if (close(fd) != 0 && !error)
        error = dio_fail_errno("cannot close %s", file->name);
    return error;
}

static int read_contents(struct direct *direct, const struct file *file, uint8_t *bytes, int fd)
{
    uint64_t ready_ns = dio_now_ns();
    for (uint64_t offset = 0; offset < file->size_bytes;) {
        ssize_t count =
            read(fd, bytes + offset, dio_min(file->size_bytes - offset, turn_bytes(direct)));
        if (count < 0)
            return dio_fail_errno("cannot read %s", file->name);
        if (count == 0)
            return dio_fail(-EIO, "%s is too short", file->name);
        ready_ns = take_turn(direct, (uint64_t)count, ready_ns);
        offset += (uint64_t)count;
    }
    return 0;
}

int direct_read(struct direct *direct, const struct file *file, uint8_t *bytes)
{
    int fd = open_file(direct, file, O_RDONLY);
    if (fd < 0)
        return fd;
    int error = read_contents(direct, file, bytes, fd);
    close(fd);
    return error;
}

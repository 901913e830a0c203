/* Preloaded, it fails the first call FAILER_CALL on a file whose name ends in FAILER_SUFFIX. */
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

static bool fails(const char *call, int fd)
{
    static atomic_bool has_failed;
    const char *wanted = getenv("FAILER_CALL"), *suffix = getenv("FAILER_SUFFIX");
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (!wanted || !suffix || strcmp(call, wanted) != 0 ||
        readlink(link, path, sizeof path - 1) < 0)
        return false;
    const char *dot = strrchr(path, '.');
    if (!dot || strcmp(dot, suffix) != 0 || atomic_exchange(&has_failed, true))
        return false;
    errno = EIO;
    return true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */
EXPORT ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    return fails("pwrite", fd) ? -1 : syscall(SYS_pwrite64, fd, bytes, size, offset);
}

EXPORT ssize_t pwritev2(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    return fails("pwrite", fd) ? -1 : syscall(SYS_pwritev2, fd, parts, count, offset, 0, flags);
}

EXPORT int fsync(int fd)
{
    return fails("fsync", fd) ? -1 : (int)syscall(SYS_fsync, fd);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

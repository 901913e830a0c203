/*
 * Preloaded into a daemon, this holds one kind of call on the files of any directory named "held",
 * for as long as the file HOLDER_GATE exists. Each call that waits adds a byte to that file.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

static bool is_held(int fd)
{
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/held/");
}

static void hold(const char *call, int fd)
{
    const char *wanted = getenv("HOLDER_CALL"), *gate = getenv("HOLDER_GATE");
    if (!wanted || !gate || strcmp(call, wanted) != 0 || !is_held(fd))
        return;
    int tally = (int)syscall(SYS_openat, AT_FDCWD, gate, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (tally < 0)
        return;
    if (write(tally, ".", 1) != 1)
        abort();
    close(tally);
    while (access(gate, F_OK) == 0)
        usleep(10000);
}

EXPORT int openat(int directory, const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    int fd = (int)syscall(SYS_openat, directory, path, flags, mode);
    if (fd >= 0 && (flags & O_CREAT))
        hold("create", fd);
    return fd;
}

EXPORT ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    hold("write", fd);
    return syscall(SYS_pwrite64, fd, bytes, size, offset);
}

EXPORT ssize_t pwritev2(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    hold("write", fd);
    return syscall(SYS_pwritev2, fd, parts, count, offset, 0, flags);
}

EXPORT ssize_t pread(int fd, void *bytes, size_t size, off_t offset)
{
    hold("read", fd);
    return syscall(SYS_pread64, fd, bytes, size, offset);
}

EXPORT int fsync(int fd)
{
    hold("sync", fd);
    return (int)syscall(SYS_fsync, fd);
}

EXPORT int fdatasync(int fd)
{
    hold("sync", fd);
    return (int)syscall(SYS_fdatasync, fd);
}

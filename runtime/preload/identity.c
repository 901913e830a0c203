#include "preload/identity.h"

#include "net/cache_link.h"
#include "preload/wrap.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define REMOVED " (deleted)"

struct identity identity_of(int fd)
{
    struct statx status;
    const long wanted = STATX_TYPE | STATX_MODE | STATX_INO | STATX_UID | STATX_NLINK;
    if ((fd < 0 && fd != AT_FDCWD) ||
        real_syscall(SYS_statx, fd, (long)"", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, wanted,
                     (long)&status) != 0)
        return (struct identity){0};
    return (struct identity){makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino,
                             status.stx_mode, status.stx_uid, status.stx_nlink};
}

char *without_removal_mark(char *path)
{
    ssize_t end = (ssize_t)strlen(path) - (ssize_t)strlen(REMOVED);
    if (end > 0 && strcmp(path + end, REMOVED) == 0)
        path[end] = '\0';
    return path;
}

bool path_of_descriptor(int fd, char path[PATH_MAX])
{
    ssize_t length = readlink(
        fd == AT_FDCWD ? "/proc/thread-self/cwd" : dio_descriptor_path(fd).text, path, PATH_MAX);
    if (length <= 0 || length == PATH_MAX || path[0] != '/')
        return false;
    path[length] = '\0';
    if (strstr(path, REMOVED) && identity_of(fd).links == 0)
        without_removal_mark(path);
    return true;
}

bool is_for_writing(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return flags >= 0 && (flags & O_ACCMODE) != O_RDONLY;
}

int copy_aside(int fd)
{
    return fd >= 0 && fd < OWN_DESCRIPTORS_FROM ? fcntl(fd, F_DUPFD_CLOEXEC, OWN_DESCRIPTORS_FROM)
                                                : -1;
}

int set_aside(int handle)
{
    int moved = copy_aside(handle);
    if (moved < 0)
        return handle;
    close_handle(&handle);
    return moved;
}

int open_handle(int directory, const char *path, int flags)
{
    return set_aside(openat(directory, path, O_PATH | O_CLOEXEC | flags));
}

/* No file is open behind it, so other preloaded libraries have nothing to learn from this. */
void close_handle(int *fd)
{
    if (*fd >= 0)
        real_syscall(SYS_close, *fd, 0, 0, 0, 0);
    *fd = -1;
}

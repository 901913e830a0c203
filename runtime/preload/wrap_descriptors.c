/* The calls on a descriptor. */
#include "preload/contents.h"
#include "preload/descriptors.h"
#include "preload/mappings.h"
#include "preload/status.h"
#include "preload/wrap.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <stdarg.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

typedef const struct iovec *vector;

#define ONE(data, size) (&(struct iovec){(void *)(data), size}), 1

/* pwrite and its like refuse the offset that means "at the position". */
#define WRITES(name, parameters, arguments, is_valid, ...)                                         \
    TRYING(change_matters(fd) && is_valid, write_behind(#name, fd, __VA_ARGS__), ssize_t, name,    \
           parameters, arguments)
#define READS(name, parameters, arguments, is_valid, ...)                                          \
    TRYING(look_matters() && is_valid, read_current("read", fd, __VA_ARGS__), ssize_t, name,       \
           parameters, arguments)
#define STATS(name, parameters, arguments)                                                         \
    TRYING(look_matters(), status_current(fd, "", AT_EMPTY_PATH, (struct status){status}), int,    \
           name, parameters, arguments)
#define CHANGES(name, parameters, arguments)                                                       \
    TRYING(change_matters(fd), await_turn(#name, fd, 0), int, name, parameters, arguments)

// clang-format off
WRITES(write, (int fd, const void *data, size_t n), (fd, data, n), true, ONE(data, n), AT_POSITION, 0)
WRITES(pwrite, (int fd, const void *data, size_t n, off_t at), (fd, data, n, at), at >= 0,
       ONE(data, n), at, 0)
WRITES(writev, (int fd, vector parts, int n), (fd, parts, n), true, parts, n, AT_POSITION, 0)
WRITES(pwritev, (int fd, vector parts, int n, off_t at), (fd, parts, n, at), at >= 0, parts, n, at, 0)
WRITES(pwritev2, (int fd, vector parts, int n, off_t at, int flags), (fd, parts, n, at, flags), true,
       parts, n, at, flags)
ALIAS(write, __write);
ALIAS(pwrite, pwrite64);
ALIAS(pwrite, __pwrite64);
ALIAS(pwritev, pwritev64);
ALIAS(pwritev2, pwritev64v2);

READS(read, (int fd, void *to, size_t n), (fd, to, n), true, ONE(to, n), AT_POSITION)
READS(__read_chk, (int fd, void *to, size_t n, size_t room), (fd, to, n, room), n <= room,
      ONE(to, n), AT_POSITION)
READS(pread, (int fd, void *to, size_t n, off_t at), (fd, to, n, at), at >= 0, ONE(to, n), at)
READS(__pread_chk, (int fd, void *to, size_t n, off_t at, size_t room), (fd, to, n, at, room),
      at >= 0 && n <= room, ONE(to, n), at)
READS(readv, (int fd, vector parts, int n), (fd, parts, n), true, parts, n, AT_POSITION)
READS(preadv, (int fd, vector parts, int n, off_t at), (fd, parts, n, at), at >= 0, parts, n, at)
READS(preadv2, (int fd, vector parts, int n, off_t at, int flags), (fd, parts, n, at, flags), true,
      parts, n, at)
ALIAS(read, __read);
ALIAS(pread, pread64);
ALIAS(pread, __pread64);
ALIAS(__pread_chk, __pread64_chk);
ALIAS(preadv, preadv64);
ALIAS(preadv2, preadv64v2);

TRYING(whence > SEEK_CUR && look_matters(), seek_current(fd, offset, whence), off_t, lseek,
       (int fd, off_t offset, int whence), (fd, offset, whence))
ALIAS(lseek, lseek64);

/* The second is fstat before glibc 2.33. */
STATS(fstat, (int fd, struct stat *status), (fd, status))
STATS(__fxstat, (int version, int fd, struct stat *status),
       (version, fd, status))
ALIAS(fstat, fstat64);
ALIAS(__fxstat, __fxstat64);

TRYING(change_matters(fd), truncate_behind(fd, size), int, ftruncate, (int fd, off_t size),
       (fd, size))
TRYING(change_matters(fd), sync_in_order("fsync", fd), int, fsync, (int fd), (fd))
TRYING(change_matters(fd), sync_in_order("fdatasync", fd), int, fdatasync, (int fd), (fd))
TRYING(look_matters(), failing_with(-await_everything("syncfs"), PASS), int, syncfs, (int fd), (fd))
ALIAS(ftruncate, ftruncate64);

CHANGES(fallocate, (int fd, int mode, off_t at, off_t n), (fd, mode, at, n))
CHANGES(fchmod, (int fd, mode_t mode), (fd, mode))
CHANGES(fchown, (int fd, uid_t user, gid_t group), (fd, user, group))
CHANGES(futimens, (int fd, const void *times), (fd, times))
CHANGES(futimes, (int fd, const void *times), (fd, times))
CHANGES(fsetxattr, (int fd, const char *key, const void *value, size_t n, int flags),
        (fd, key, value, n, flags))
CHANGES(fremovexattr, (int fd, const char *key), (fd, key))
ALIAS(fallocate, fallocate64);
// clang-format on

WRAP(void, sync, (void))
{
    await_everything("sync");
    REAL(sync)();
}

WRAP(int, posix_fallocate, (int fd, off_t offset, off_t length))
{
    return await_turn("posix_fallocate", fd, 0) == PASS ? REAL(posix_fallocate)(fd, offset, length)
                                                        : errno;
}
ALIAS(posix_fallocate, posix_fallocate64);

/* Data that passes the cache by. */

#define COPIES(name, parameters, arguments)                                                        \
    WRAP(ssize_t, name, parameters)                                                                \
    {                                                                                              \
        if (await_contents(#name, from) != PASS || await_turn(#name, to, n) != PASS)               \
            return -1;                                                                             \
        return note_unseen_write(#name, to, REAL(name)(UNPACK arguments));                         \
    }

// clang-format off
COPIES(sendfile, (int to, int from, off_t *at, size_t n), (to, from, at, n))
COPIES(splice, (int from, off_t *from_at, int to, off_t *to_at, size_t n, unsigned flags),
       (from, from_at, to, to_at, n, flags))
COPIES(copy_file_range, (int from, off_t *from_at, int to, off_t *to_at, size_t n, unsigned flags),
       (from, from_at, to, to_at, n, flags))
ALIAS(sendfile, sendfile64);
// clang-format on

/* A descriptor that is not yet known may be a matching file's, by way of a symbolic link. */
WRAP(void *, mmap, (void *place, size_t size, int protection, int flags, int fd, off_t offset))
{
    return flags & MAP_ANONYMOUS || is_inside || !scope_is_configured()
               ? REAL(mmap)(place, size, protection, flags, fd, offset)
               : map_file(place, size, protection, flags, fd, offset);
}
ALIAS(mmap, mmap64);

void *real_mmap(void *place, size_t size, int protection, int flags, int fd, off_t offset)
{
    return REAL(mmap)(place, size, protection, flags, fd, offset);
}

WRAP(int, ioctl, (int fd, unsigned long request, ...))
{
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *); /* wide enough for any, as in libc's own */
    va_end(rest);
    long source = request == FICLONE        ? (int)(long)argument
                  : request == FICLONERANGE ? ((struct file_clone_range *)argument)->src_fd
                                            : -1;
    if (request == FIONREAD || request == FS_IOC_FIEMAP)
        await_contents("ioctl", fd);
    if (source >= 0 &&
        (await_contents("ioctl", (int)source) != PASS || await_turn("ioctl", fd, 0) != PASS))
        return -1;
    return REAL(ioctl)(fd, request, argument);
}

/* Keeping count of descriptors. */

WRAP(int, close, (int fd))
{
    if (!is_remembered(fd))
        return REAL(close)(fd);
    int error = prepare_close(fd);
    return failing_with(error, REAL(close)(fd));
}
ALIAS(close, __close);

int real_close(int fd)
{
    return REAL(close)(fd);
}

static int note_copy(int fd, int copy)
{
    if (copy < 0 || copy == fd || is_inside || !(is_cached(fd) || is_remembered(copy)))
        return copy;
    enter("dup");
    if (is_cached(fd))
        descriptor_copy(fd, copy);
    else
        descriptor_forget(copy);
    leave();
    return copy;
}

WRAP(int, dup, (int fd))
{
    return note_copy(fd, REAL(dup)(fd));
}

WRAP(int, dup2, (int fd, int copy))
{
    return note_copy(fd, REAL(dup2)(fd, copy));
}

WRAP(int, dup3, (int fd, int copy, int flags))
{
    return note_copy(fd, REAL(dup3)(fd, copy, flags));
}

static bool takes_lock(int command, const struct flock *lock)
{
    return (command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLK ||
            command == F_OFD_SETLKW) &&
           lock->l_type != F_UNLCK;
}

WRAP(int, fcntl, (int fd, int command, ...))
{
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    /* bash would take it for one of its own, and undo a script's redirection to that number. */
    if (command == F_GETFD && cache_owns(fd))
        return failing_with(EBADF, 0);
    int result = REAL(fcntl)(fd, command, argument);
    if (result == 0 && takes_lock(command, argument) && await_contents_under_lock(fd))
        return REAL(fcntl)(fd, command, argument);
    return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? note_copy(fd, result) : result;
}
ALIAS(fcntl, fcntl64);

#define LOCKS(takes, name, parameters, arguments)                                                  \
    WRAP(int, name, parameters)                                                                    \
    {                                                                                              \
        int result = REAL(name)(UNPACK arguments);                                                 \
        bool again = result == 0 && (takes) && await_contents_under_lock(fd);                      \
        return again ? REAL(name)(UNPACK arguments) : result;                                      \
    }

LOCKS(!(how & LOCK_UN), flock, (int fd, int how), (fd, how))
LOCKS(how == F_LOCK || how == F_TLOCK, lockf, (int fd, int how, off_t size), (fd, how, size))
ALIAS(lockf, lockf64);

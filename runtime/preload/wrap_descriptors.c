/* The calls on a descriptor. Each is served here, left to the stand-in, or ends the offloading. */
#include "preload/deferred.h"
#include "preload/files.h"
#include "preload/guard.h"
#include "preload/lifetime.h"
#include "preload/wrap.h"

#include <aio.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

static const char READ[] = "it is read while it is open";
static const char COPIED[] = "it is used with sendfile, splice or copy_file_range";
static const char ASYNCHRONOUS[] = "it is used with asynchronous I/O";
static const char OTHER[] = "it is used with a call that needs the real file";

static long or_errno(long result)
{
    return result < 0 ? -errno : result;
}

/* Served here. A call with bad arguments goes on to the stand-in, which has the right error. */

static ssize_t divert_write(int fd, const struct iovec *parts, int count, off_t offset)
{
    struct file *file = count >= 0 && count <= IOV_MAX ? file_enter(fd) : NULL;
    return file ? leave_with(file_write(file, fd, parts, count, offset)) : PASS;
}

WRAP(ssize_t, write, (int fd, const void *data, size_t size))
{
    ssize_t result = divert_write(fd, &(struct iovec){(void *)data, size}, 1, AT_POSITION);
    return result != PASS ? result : REAL(write)(fd, data, size);
}
ALIAS(write, __write);

WRAP(ssize_t, pwrite, (int fd, const void *data, size_t size, off_t offset))
{
    struct iovec part = {(void *)data, size};
    ssize_t result = offset < 0 ? PASS : divert_write(fd, &part, 1, offset);
    return result != PASS ? result : REAL(pwrite)(fd, data, size, offset);
}
ALIAS(pwrite, pwrite64);

WRAP(ssize_t, writev, (int fd, const struct iovec *parts, int count))
{
    ssize_t result = divert_write(fd, parts, count, AT_POSITION);
    return result != PASS ? result : REAL(writev)(fd, parts, count);
}

WRAP(ssize_t, pwritev, (int fd, const struct iovec *parts, int count, off_t offset))
{
    ssize_t result = offset < 0 ? PASS : divert_write(fd, parts, count, offset);
    return result != PASS ? result : REAL(pwritev)(fd, parts, count, offset);
}
ALIAS(pwritev, pwritev64);

WRAP(ssize_t, pwritev2, (int fd, const struct iovec *parts, int count, off_t offset, int flags))
{
    if (flags)
        descriptor_hand_over(fd, OTHER);
    ssize_t result = offset < AT_POSITION ? PASS : divert_write(fd, parts, count, offset);
    return result != PASS ? result : REAL(pwritev2)(fd, parts, count, offset, flags);
}
ALIAS(pwritev2, pwritev64v2);

static int divert_allocation(int fd, int mode, off_t offset, off_t length)
{
    off_t end;
    if (mode & ~FALLOC_FL_KEEP_SIZE)
        descriptor_hand_over(fd, OTHER);
    if (offset < 0 || length <= 0 || __builtin_add_overflow(offset, length, &end))
        return PASS;
    struct file *file = file_enter(fd);
    return file ? (int)leave_with(mode ? 0 : file_extend(file, end)) : PASS;
}

WRAP(int, fallocate, (int fd, int mode, off_t offset, off_t length))
{
    int result = divert_allocation(fd, mode, offset, length);
    return result != PASS ? result : REAL(fallocate)(fd, mode, offset, length);
}
ALIAS(fallocate, fallocate64);

WRAP(int, posix_fallocate, (int fd, off_t offset, off_t length))
{
    int result = divert_allocation(fd, 0, offset, length);
    return result == PASS ? REAL(posix_fallocate)(fd, offset, length) : result ? errno : 0;
}
ALIAS(posix_fallocate, posix_fallocate64);

static int divert_sync(int fd)
{
    struct file *file = file_enter(fd);
    if (!file)
        return PASS;
    note_fsync();
    file->synced = true;
    if (!fsync_waits())
        return (int)leave_with(file->error);
    return (int)leave_with(file_hand_over(file, NULL) ? PASS : -EIO);
}

WRAP(int, fsync, (int fd))
{
    int result = divert_sync(fd);
    return result != PASS ? result : REAL(fsync)(fd);
}

WRAP(int, fdatasync, (int fd))
{
    int result = divert_sync(fd);
    return result != PASS ? result : REAL(fdatasync)(fd);
}

/* Left to the stand-in, under the lock so that the worker does not replace it meanwhile. */

#define ON_STANDIN(type, name, parameters, arguments)                                              \
    WRAP(type, name, parameters)                                                                   \
    {                                                                                              \
        if (!file_enter(fd))                                                                       \
            return REAL(name)(UNPACK arguments);                                                   \
        return (type)leave_with(or_errno(REAL(name)(UNPACK arguments)));                           \
    }

ON_STANDIN(int, ftruncate, (int fd, off_t size), (fd, size))
ALIAS(ftruncate, ftruncate64);
ON_STANDIN(int, fchmod, (int fd, mode_t mode), (fd, mode))

WRAP(off_t, lseek, (int fd, off_t offset, int whence))
{
    if (whence == SEEK_DATA || whence == SEEK_HOLE)
        descriptor_hand_over(fd, READ);
    if (!file_enter(fd))
        return REAL(lseek)(fd, offset, whence);
    return leave_with(or_errno(REAL(lseek)(fd, offset, whence)));
}
ALIAS(lseek, lseek64);

WRAP(int, flock, (int fd, int operation))
{
    struct file *file = file_enter(fd);
    if (!file)
        return REAL(flock)(fd, operation);
    long result = or_errno(REAL(flock)(fd, operation));
    if (result == 0)
        file->flock_operation = operation;
    return (int)leave_with(result);
}

/* Keeping count of descriptors. */

WRAP(int, close, (int fd))
{
    if (!file_enter(fd))
        return REAL(close)(fd);
    REAL(close)(fd);
    return (int)leave_with(descriptor_assign(fd, NULL));
}
ALIAS(close, __close);

static int leave_with_copy(int copy, struct file *file)
{
    long result = or_errno(copy);
    descriptor_assign(copy, file);
    return (int)leave_with(result);
}

WRAP(int, dup, (int fd))
{
    struct file *file = file_enter(fd);
    return file ? leave_with_copy(REAL(dup)(fd), file) : REAL(dup)(fd);
}

WRAP(int, dup3, (int fd, int copy, int flags))
{
    if (!is_diverted(fd) && !is_diverted(copy))
        return REAL(dup3)(fd, copy, flags);
    enter();
    file_of(copy); /* to find stray data while it can still be handed over */
    struct file *file = file_of(fd);
    return leave_with_copy(REAL(dup3)(fd, copy, flags), file);
}

WRAP(int, dup2, (int fd, int copy))
{
    bool involved = fd != copy && (is_diverted(fd) || is_diverted(copy));
    return involved ? wrap_dup3(fd, copy, 0) : REAL(dup2)(fd, copy);
}

WRAP(int, fcntl, (int fd, int command, ...))
{
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *); /* wide enough for any, as in libc's own */
    va_end(rest);
    struct file *file = file_enter(fd);
    if (!file)
        return REAL(fcntl)(fd, command, argument);
    if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
        return leave_with_copy(REAL(fcntl)(fd, command, argument), file);
    if (command == F_GETFL)
        return (int)leave_with((REAL(fcntl)(fd, command) & ~O_ACCMODE) | (file->flags & O_ACCMODE));
    if (command == F_GETFD || command == F_SETFD)
        return (int)leave_with(or_errno(REAL(fcntl)(fd, command, argument)));
    file_hand_over(file, OTHER);
    leave();
    return REAL(fcntl)(fd, command, argument);
}
ALIAS(fcntl, fcntl64);

/* Ending the offloading. */

static void before_read(int fd)
{
    struct file *file = file_enter(fd);
    if (file && (file->flags & O_ACCMODE) == O_RDWR)
        file_hand_over(file, READ);
    if (file)
        leave();
}

static void before_copy(int from, int to)
{
    descriptor_hand_over(from, COPIED);
    descriptor_hand_over(to, COPIED);
}

static void before_list(struct aiocb *const requests[], int count)
{
    for (int i = 0; i < count; i++) {
        if (requests[i])
            descriptor_hand_over(requests[i]->aio_fildes, ASYNCHRONOUS);
    }
}

static void before_sending(struct msghdr *message)
{
    if (!files_open() || !message)
        return;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        const int *descriptors = (const int *)CMSG_DATA(part);
        for (size_t i = 0; CMSG_LEN((i + 1) * sizeof(int)) <= part->cmsg_len; i++)
            descriptor_hand_over(descriptors[i], SHARED);
    }
}

// clang-format off
BEFORE(before_read(fd), ssize_t, read, (int fd, void *to, size_t n), (fd, to, n))
BEFORE(before_read(fd), ssize_t, __read_chk, (int fd, void *to, size_t n, size_t room),
       (fd, to, n, room))
BEFORE(before_read(fd), ssize_t, pread, (int fd, void *to, size_t n, off_t at), (fd, to, n, at))
BEFORE(before_read(fd), ssize_t, __pread_chk, (int fd, void *to, size_t n, off_t at, size_t room),
       (fd, to, n, at, room))
BEFORE(before_read(fd), ssize_t, readv, (int fd, const void *to, int n), (fd, to, n))
BEFORE(before_read(fd), ssize_t, preadv, (int fd, const void *to, int n, off_t at), (fd, to, n, at))
BEFORE(before_read(fd), ssize_t, preadv2, (int fd, const void *to, int n, off_t at, int flags),
       (fd, to, n, at, flags))
ALIAS(pread, pread64);
ALIAS(__pread_chk, __pread64_chk);
ALIAS(preadv, preadv64);
ALIAS(preadv2, preadv64v2);

BEFORE(descriptor_hand_over(flags & MAP_ANONYMOUS ? -1 : fd, "it is mapped with mmap"), void *,
       mmap, (void *place, size_t n, int protection, int flags, int fd, off_t at),
       (place, n, protection, flags, fd, at))
ALIAS(mmap, mmap64);

BEFORE(before_copy(from, to), ssize_t, sendfile, (int to, int from, off_t *at, size_t n),
       (to, from, at, n))
BEFORE(before_copy(from, to), ssize_t, splice,
       (int from, off_t *from_at, int to, off_t *to_at, size_t n, unsigned flags),
       (from, from_at, to, to_at, n, flags))
BEFORE(before_copy(from, to), ssize_t, copy_file_range,
       (int from, off_t *from_at, int to, off_t *to_at, size_t n, unsigned flags),
       (from, from_at, to, to_at, n, flags))
ALIAS(sendfile, sendfile64);

BEFORE(before_list(&request, 1), int, aio_read, (struct aiocb *request), (request))
BEFORE(before_list(&request, 1), int, aio_write, (struct aiocb *request), (request))
BEFORE(before_list(&request, 1), int, aio_fsync, (int how, struct aiocb *request), (how, request))
BEFORE(before_list(requests, n), int, lio_listio,
       (int how, struct aiocb *const requests[], int n, void *event), (how, requests, n, event))
ALIAS(aio_read, aio_read64);
ALIAS(aio_write, aio_write64);
ALIAS(aio_fsync, aio_fsync64);
ALIAS(lio_listio, lio_listio64);

BEFORE(before_sending(message), ssize_t, sendmsg, (int fd, struct msghdr *message, int flags),
       (fd, message, flags))

BEFORE(descriptor_hand_over(fd, OTHER), int, lockf, (int fd, int how, off_t n), (fd, how, n))
BEFORE(descriptor_hand_over(fd, OTHER), int, fchown, (int fd, uid_t user, gid_t group),
       (fd, user, group))
BEFORE(descriptor_hand_over(fd, OTHER), int, futimens, (int fd, const void *times), (fd, times))
BEFORE(descriptor_hand_over(fd, OTHER), int, futimes, (int fd, const void *times), (fd, times))
BEFORE(descriptor_hand_over(fd, OTHER), int, fsetxattr,
       (int fd, const char *key, const void *value, size_t n, int flags), (fd, key, value, n, flags))
ALIAS(lockf, lockf64);
// clang-format on

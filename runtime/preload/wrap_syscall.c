/* The ways to the kernel that go past libc's calls on files. */
#include "preload/contents.h"
#include "preload/descriptors.h"
#include "preload/status.h"
#include "preload/wrap.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_io_uring_setup /* headers from before Linux 5.1. Every architecture has this number */
#define SYS_io_uring_setup 425
#endif

/* Its requests go unseen, and could name any descriptor. So nothing that this process does may
 * still be pending when one is made. */
static void before_io_uring(void)
{
    if (is_inside || !scope_is_configured())
        return;
    enter("io_uring");
    cache_refuse_from_now_on("the process uses io_uring, whose writes cannot be seen or counted");
    descriptors_note_unseen_writes();
    cache_await_all(NULL);
    leave();
}

/* liburing may have come with a plug-in, and then only that plug-in's own search finds it. */
static void *find_for(const void *caller, const char *name)
{
    Dl_info object;
    void *handle =
        dladdr(caller, &object) ? dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *function = handle ? dlsym(handle, name) : NULL;
    if (handle)
        dlclose(handle);
    return function;
}

#define SETS_UP_RING(name, parameters, arguments)                                                  \
    WRAP(int, name, parameters)                                                                    \
    {                                                                                              \
        __typeof__(&wrap_##name) real = REAL(name);                                                \
        if (!real)                                                                                 \
            real = find_for(__builtin_return_address(0), #name);                                   \
        if (!real || real == wrap_##name)                                                          \
            return -ENOSYS;                                                                        \
        before_io_uring();                                                                         \
        return real(UNPACK arguments);                                                             \
    }

// clang-format off
SETS_UP_RING(io_uring_queue_init, (unsigned entries, void *ring, unsigned flags),
             (entries, ring, flags))
SETS_UP_RING(io_uring_queue_init_params, (unsigned entries, void *ring, void *parameters),
             (entries, ring, parameters))
// clang-format on

// NOLINTBEGIN(performance-no-int-to-ptr)

static size_t bytes_written_by(const struct iocb *request)
{
    if (request->aio_lio_opcode != IOCB_CMD_PWRITEV)
        return request->aio_lio_opcode == IOCB_CMD_PWRITE ? request->aio_nbytes : 0;
    size_t size_bytes = 0;
    for (size_t i = 0; i < request->aio_nbytes; i++)
        size_bytes += ((const struct iovec *)request->aio_buf)[i].iov_len;
    return size_bytes;
}

static long submit_in_order(long context, long count, struct iocb **requests)
{
    for (long i = 0; i < count; i++) {
        int fd = (int)requests[i]->aio_fildes;
        size_t size_bytes = bytes_written_by(requests[i]);
        if ((size_bytes ? await_turn("io_submit", fd, size_bytes)
                        : await_contents("io_submit", fd)) != PASS)
            return -1;
        note_unseen_write("io_submit", fd, (ssize_t)size_bytes);
    }
    return real_syscall(SYS_io_submit, context, count, (long)requests, 0, 0);
}

/* libaio comes this way, and so do programs that are older or newer than their libc. */
WRAP(long, syscall, (long number, long a, long b, long c, long d, long e, long f))
{
    switch (is_inside || !scope_is_configured() ? -1 : number) {
    case SYS_write:
        return write((int)a, (void *)b, (size_t)c);
    case SYS_pwrite64:
        return pwrite((int)a, (void *)b, (size_t)c, d);
    case SYS_writev:
        return writev((int)a, (void *)b, (int)c);
    case SYS_pwritev:
        return pwritev((int)a, (void *)b, (int)c, d);
    case SYS_ftruncate:
        return ftruncate((int)a, b);
    case SYS_fallocate:
        return fallocate((int)a, (int)b, c, d);
    case SYS_fsync:
        return fsync((int)a);
    case SYS_fdatasync:
        return fdatasync((int)a);
    case SYS_copy_file_range:
        return copy_file_range((int)a, (void *)b, (int)c, (void *)d, (size_t)e, (unsigned)f);
    case SYS_splice:
        return splice((int)a, (void *)b, (int)c, (void *)d, (size_t)e, (unsigned)f);
    case SYS_sendfile:
        return sendfile((int)a, (int)b, (void *)c, (size_t)d);
    case SYS_readv:
        return readv((int)a, (void *)b, (int)c);
    case SYS_preadv:
        return preadv((int)a, (void *)b, (int)c, d);
    case SYS_unlinkat:
        return unlinkat((int)a, (char *)b, (int)c);
    case SYS_getdents64:
        await_names_in("getdents64", (int)a, ".");
        break;
    case SYS_read:
        return read((int)a, (void *)b, (size_t)c);
    case SYS_pread64:
        return pread((int)a, (void *)b, (size_t)c, d);
    case SYS_openat:
        return openat((int)a, (char *)b, (int)c, (mode_t)d);
    case SYS_renameat2:
        return renameat2((int)a, (char *)b, (int)c, (char *)d, (unsigned)e);
    case SYS_statx:
        return statx((int)a, (char *)b, (int)c, (unsigned)d, (void *)e);
    case SYS_io_submit:
        return submit_in_order(a, b, (struct iocb **)c);
    case SYS_io_uring_setup:
        before_io_uring();
        break;
    default:
        break;
    }
    return REAL(syscall)(number, a, b, c, d, e, f);
}

// NOLINTEND(performance-no-int-to-ptr)

long real_syscall(long number, long a, long b, long c, long d, long e)
{
    return REAL(syscall)(number, a, b, c, d, e, 0);
}

/* POSIX asynchronous I/O, which Open MPI uses for large collective writes. libc's threads make
 * calls that cannot be wrapped, so a request that concerns the cache is carried out at once
 * instead. For a cached file that is a copy. */
#include "preload/descriptors.h"
#include "preload/wrap.h"

#include <aio.h>
#include <errno.h>
#include <unistd.h>

#define LIO_SYNC_FILE (-1)

EXPORTED int wrap_lio_listio(int mode, struct aiocb *const requests[], int count,
                             struct sigevent *event) __asm__("lio_listio");

static bool concerns_cache(const struct aiocb *request)
{
    struct target target;
    if (!change_matters(request->aio_fildes) ||
        !descriptor_enter("aio", request->aio_fildes, ROLE_ORDERED, &target))
        return false;
    leave();
    return true;
}

/* libc notifies at once of an empty list. */
static int notify(struct sigevent *event)
{
    return REAL(lio_listio)(LIO_NOWAIT, (struct aiocb *[]){NULL}, 0, event);
}

/* aio_error and aio_return read the two fields that are set here. */
static int carry_out(struct aiocb *request, int operation)
{
    int fd = request->aio_fildes;
    void *data = (void *)request->aio_buf;
    ssize_t result =
        operation == LIO_WRITE  ? pwrite(fd, data, request->aio_nbytes, request->aio_offset)
        : operation == LIO_READ ? pread(fd, data, request->aio_nbytes, request->aio_offset)
                                : fsync(fd);
    request->__return_value = result;
    request->__error_code = result < 0 ? errno : 0;
    return notify(&request->aio_sigevent);
}

// clang-format off
TRYING(concerns_cache(request), carry_out(request, LIO_WRITE), int, aio_write,
       (struct aiocb *request), (request))
TRYING(concerns_cache(request), carry_out(request, LIO_READ), int, aio_read,
       (struct aiocb *request), (request))
TRYING(concerns_cache(request), carry_out(request, LIO_SYNC_FILE), int, aio_fsync,
       (int how, struct aiocb *request), (how, request))
ALIAS(aio_write, aio_write64);
ALIAS(aio_read, aio_read64);
ALIAS(aio_fsync, aio_fsync64);
// clang-format on

int wrap_lio_listio(int mode, struct aiocb *const requests[], int count, struct sigevent *event)
{
    struct aiocb *rest[count > 0 ? count : 1];
    rest[0] = NULL;
    bool has_failed = false;
    for (int i = 0; i < count; i++) {
        struct aiocb *request = rest[i] = requests[i];
        if (!request || request->aio_lio_opcode == LIO_NOP || !concerns_cache(request))
            continue;
        carry_out(request, request->aio_lio_opcode);
        has_failed |= request->__error_code != 0;
        rest[i] = NULL;
    }
    int result = REAL(lio_listio)(mode, rest, count, event);
    return failing_with(has_failed && mode == LIO_WAIT ? EIO : 0, result);
}
ALIAS(lio_listio, lio_listio64);

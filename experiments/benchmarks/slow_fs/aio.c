/* The C library's threads for asynchronous I/O make calls that cannot be seen from here. So each
 * request gets a thread of ours. Open MPI writes large collective buffers this way. */
#include "slow_fs.h"

#include <aio.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <unistd.h>

/* aio_error and aio_return read these two fields. */
static void *conclude(struct aiocb *request, ssize_t result)
{
    request->__return_value = result;
    __atomic_store_n(&request->__error_code, result < 0 ? errno : 0, __ATOMIC_RELEASE);
    return NULL;
}

static void *perform_read(void *argument)
{
    struct aiocb *it = argument;
    return conclude(it, pread(it->aio_fildes, (void *)it->aio_buf, it->aio_nbytes, it->aio_offset));
}

static void *perform_write(void *argument)
{
    struct aiocb *it = argument;
    return conclude(it,
                    pwrite(it->aio_fildes, (void *)it->aio_buf, it->aio_nbytes, it->aio_offset));
}

static int start(const char *name, void *(*perform)(void *), struct aiocb *request)
{
    struct place place = {request->aio_fildes};
    if (request->aio_sigevent.sigev_notify != SIGEV_NONE)
        slow_fs_refuse("aio with a notification", place);
    if (!slow_fs_covers(place))
        return ((int (*)(struct aiocb *))dlsym(RTLD_NEXT, name))(request);
    pthread_t thread;
    request->__error_code = EINPROGRESS;
    if (pthread_create(&thread, NULL, perform, request) == 0)
        return pthread_detach(thread);
    errno = EAGAIN;
    return -1;
}

#define DEFINE(name, perform)                                                                      \
    __attribute__((visibility("default"))) int wrap_##name(struct aiocb *request) __asm__(#name);  \
    int wrap_##name(struct aiocb *request)                                                         \
    {                                                                                              \
        return start(#name, perform, request);                                                     \
    }

DEFINE(aio_read, perform_read)
DEFINE(aio_read64, perform_read)
DEFINE(aio_write, perform_write)
DEFINE(aio_write64, perform_write)

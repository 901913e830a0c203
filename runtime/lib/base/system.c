#include "base/system.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <unistd.h>

void dio_random_fill(void *bytes, size_t size)
{
    /* Cannot fail for up to 256 bytes on any kernel that runs this, and there is no safe way on. */
    if (getentropy(bytes, size) != 0)
        abort();
}

uint64_t dio_random_u64(void)
{
    uint64_t value;
    dio_random_fill(&value, sizeof value);
    return value;
}

int dio_payload_check_size(uint64_t size_bytes)
{
    uint64_t machine_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    if (size_bytes < machine_bytes)
        return 0;
    return dio_fail(-ENOMEM, "%s of buffers do not fit in this machine's %s",
                    dio_format_quantity(size_bytes, DIO_QUANTITY_BYTES).text,
                    dio_format_quantity(machine_bytes, DIO_QUANTITY_BYTES).text);
}

void *dio_payload_reserve(uint64_t size_bytes)
{
    if (dio_payload_check_size(size_bytes) != 0)
        return NULL;
    void *memory =
        mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        dio_fail_errno("cannot allocate %s of buffers",
                       dio_format_quantity(size_bytes, DIO_QUANTITY_BYTES).text);
        return NULL;
    }
    madvise(memory, size_bytes, MADV_HUGEPAGE);
    madvise(memory, size_bytes, MADV_DONTFORK);
    return memory;
}

void *dio_payload_map(uint64_t size_bytes)
{
    volatile char *memory = dio_payload_reserve(size_bytes);
    uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
    for (uint64_t offset = 0; memory && offset < size_bytes; offset += page_bytes)
        memory[offset] = 0;
    return (void *)memory;
}

void dio_payload_unmap(void *memory, uint64_t size_bytes)
{
    if (memory)
        munmap(memory, size_bytes);
}

int dio_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = -pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) /* not pthread's EAGAIN, which means "try again" to our callers */
        return dio_fail(-ENOMEM, "cannot start a thread: %s", dio_strerror(error));
    pthread_setname_np(*thread, name);
    return 0;
}

void dio_event_signal(int event)
{
    eventfd_write(event, 1);
}

void dio_event_clear(int event)
{
    eventfd_t count;
    eventfd_read(event, &count);
}

int dio_alarm_open(void)
{
    int alarm = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    return alarm >= 0 ? alarm : dio_fail_errno("cannot create a timer");
}

void dio_alarm_set(int alarm, uint64_t time_ns)
{
    timerfd_settime(alarm, TFD_TIMER_ABSTIME,
                    &(struct itimerspec){.it_value = dio_timespec(time_ns)}, NULL);
}

int dio_write_at(int fd, const void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (count < 0)
            return -errno;
        done += (size_t)count;
    }
    return 0;
}

int dio_read_at(int fd, void *bytes, size_t *size, uint64_t offset)
{
    for (size_t done = 0; done < *size;) {
        ssize_t count = pread(fd, (char *)bytes + done, *size - done, (off_t)(offset + done));
        if (count < 0)
            return -errno;
        done += (size_t)count;
        if (count == 0)
            *size = done;
    }
    return 0;
}

static bool is_missing_when_asked_afresh(const char *path)
{
    struct statx status;
    return statx(AT_FDCWD, path, AT_STATX_FORCE_SYNC, STATX_MTIME, &status) != 0 && errno == ENOENT;
}

void dio_refresh_directory(const char *path)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    for (char *nearest = copy; is_missing_when_asked_afresh(nearest) && strcmp(nearest, ".") != 0;)
        nearest = dirname(nearest);
}

void dio_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

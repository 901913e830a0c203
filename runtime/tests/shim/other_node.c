/*
 * Preloaded, it makes a process look like another node of a shared file system: it has a boot id of
 * its own, and the habits that these variables ask for.
 *
 *     NODE_LOCAL_LOCKS    "flock", "fcntl" or both: those locks succeed and exclude nobody
 *     NODE_CLOCK_LEAD_S   is added to the time of day
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>

#define NEXT(function)                                                                             \
    __typeof__(function) *next;                                                                    \
    *(void **)&next = dlsym(RTLD_NEXT, #function)

static bool is_local(const char *kind)
{
    const char *kinds = getenv("NODE_LOCAL_LOCKS");
    return kinds && strstr(kinds, kind);
}

static const char *with_new_boot_id(const char *path)
{
    bool is_boot_id = strcmp(path, "/proc/sys/kernel/random/boot_id") == 0;
    return is_boot_id ? "/proc/sys/kernel/random/uuid" : path;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

int flock(int fd, int operation)
{
    NEXT(flock);
    return is_local("flock") ? 0 : next(fd, operation);
}

int fcntl64(int fd, int command, ...)
{
    NEXT(fcntl64);
    va_list arguments;
    va_start(arguments, command);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    bool sets_lock = command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLK ||
                     command == F_OFD_SETLKW;
    return sets_lock && is_local("fcntl") ? 0 : next(fd, command, argument);
}

int open64(const char *path, int flags, ...)
{
    NEXT(open64);
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = va_arg(arguments, mode_t);
    va_end(arguments);
    return next(with_new_boot_id(path), flags, mode);
}

int openat64(int directory, const char *path, int flags, ...)
{
    NEXT(openat64);
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = va_arg(arguments, mode_t);
    va_end(arguments);
    return next(directory, with_new_boot_id(path), flags, mode);
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    NEXT(clock_gettime);
    int result = next(clock, time);
    const char *lead_s = getenv("NODE_CLOCK_LEAD_S");
    if (result == 0 && clock == CLOCK_REALTIME && lead_s)
        time->tv_sec += strtol(lead_s, NULL, 10);
    return result;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

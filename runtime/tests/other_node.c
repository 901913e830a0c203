/* Preloaded, it puts a daemon on a node of its own: under another kernel, with locks that nobody
 * else sees, and with a time of day that is a year slow. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define SKEW_S (365L * 24 * 3600)

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int openat64(int directory, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    if (strcmp(path, "/proc/sys/kernel/random/boot_id") == 0)
        path = "/proc/sys/kernel/random/uuid";
    return REAL(openat64)(directory, path, flags, mode);
}

int flock(int fd, int operation)
{
    (void)fd, (void)operation;
    return 0;
}

int fcntl64(int fd, int command, ...)
{
    va_list rest;
    va_start(rest, command);
    struct flock *argument = va_arg(rest, struct flock *);
    va_end(rest);
    if (command == F_OFD_GETLK)
        argument->l_type = F_UNLCK;
    if (command == F_OFD_GETLK || command == F_OFD_SETLK)
        return 0;
    return REAL(fcntl64)(fd, command, argument);
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    int result = REAL(clock_gettime)(clock, time);
    time->tv_sec -= clock == CLOCK_REALTIME ? SKEW_S : 0;
    return result;
}

/* As on Lustre, the node's own clock says what time it is. */
int utimensat(int directory, const char *path, const struct timespec times[2], int flags)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return REAL(utimensat)(directory, path, times ? times : (struct timespec[]){now, now}, flags);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

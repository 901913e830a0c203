/* The calls that start a program, end this one, or go past libc. */
#include "preload/cache.h"
#include "preload/guard.h"
#include "preload/lifetime.h"
#include "preload/status.h"
#include "preload/wrap.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_io_uring_setup /* headers from before Linux 5.1. Every architecture has this number */
#define SYS_io_uring_setup 425
#endif

typedef char *const *words;

WRAP(void, _exit, (int status))
{
    REAL(_exit)(drain("exit") || status != 0 ? status : EXIT_FAILURE);
}
ALIAS(_exit, _Exit);

/* The new program may not load the library, and could not tell anyone of a loss. */
static void before_exec(void)
{
    if (!drain("exec"))
        REAL(_exit)(EXIT_FAILURE);
    await_everything("exec");
}

// clang-format off
BEFORE(before_exec(), int, execve, (const char *path, words argv, words env), (path, argv, env))
BEFORE(before_exec(), int, execvpe, (const char *path, words argv, words env), (path, argv, env))
BEFORE(before_exec(), int, execv, (const char *path, words argv), (path, argv))
BEFORE(before_exec(), int, execvp, (const char *path, words argv), (path, argv))
BEFORE(before_exec(), int, fexecve, (int fd, words argv, words env), (fd, argv, env))
BEFORE(before_exec(), int, execveat, (int at, const char *path, words argv, words env, int flags),
       (at, path, argv, env, flags))

BEFORE(await_everything("system"), int, system, (const char *command), (command))
BEFORE(await_everything("popen"), FILE *, popen, (const char *command, const char *mode),
       (command, mode))
BEFORE(await_everything("posix_spawn"), int, posix_spawn,
       (pid_t *child, const char *path, void *actions, void *options, words argv, words env),
       (child, path, actions, options, argv, env))
BEFORE(await_everything("posix_spawn"), int, posix_spawnp,
       (pid_t *child, const char *path, void *actions, void *options, words argv, words env),
       (child, path, actions, options, argv, env))
// clang-format on

static int exec_list(int (*exec)(const char *, words, words), const char *path, char *first,
                     va_list rest, bool has_environment)
{
    va_list counting;
    va_copy(counting, rest);
    size_t count = 0;
    for (const char *word = first; word; word = va_arg(counting, char *))
        count++;
    va_end(counting);
    char *argv[count + 1];
    argv[0] = first;
    for (size_t i = 1; i <= count; i++)
        argv[i] = va_arg(rest, char *);
    return exec(path, argv, has_environment ? va_arg(rest, words) : environ);
}

#define EXEC_LIST(name, exec, has_environment)                                                     \
    WRAP(int, name, (const char *path, char *first, ...))                                          \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = exec_list(exec, path, first, rest, has_environment);                          \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

EXEC_LIST(execl, wrap_execve, false)
EXEC_LIST(execle, wrap_execve, true)
EXEC_LIST(execlp, wrap_execvpe, false)

/* Its requests go unseen, and could name any descriptor. So nothing that this process does may
 * still be pending when one is made. */
static void before_kernel_aio(void)
{
    cache_refuse_from_now_on("the process uses libaio or io_uring");
    await_everything("io_setup");
}

// clang-format off
BEFORE(before_kernel_aio(), int, io_uring_queue_init, (unsigned entries, void *ring, unsigned flags),
       (entries, ring, flags))
BEFORE(before_kernel_aio(), int, io_uring_queue_init_params,
       (unsigned entries, void *ring, void *parameters), (entries, ring, parameters))
// clang-format on

/* libaio comes this way, and so do programs that are older or newer than their libc. */
// NOLINTBEGIN(performance-no-int-to-ptr)
WRAP(long, syscall, (long number, long a, long b, long c, long d, long e, long f))
{
    switch (is_inside || !scope_is_configured() ? -1 : number) {
    case SYS_write:
        return write((int)a, (void *)b, (size_t)c);
    case SYS_pwrite64:
        return pwrite((int)a, (void *)b, (size_t)c, d);
    case SYS_writev:
        return writev((int)a, (void *)b, (int)c);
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
    case SYS_io_setup:
    case SYS_io_uring_setup:
        before_kernel_aio();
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

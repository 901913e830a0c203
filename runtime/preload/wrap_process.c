/* The calls that start a process, or end or replace this one. fork and exit have hooks instead. */
#include "preload/lifetime.h"
#include "preload/wrap.h"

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
    REAL(_exit)(offloading_stop(NULL) || status != 0 ? status : EXIT_FAILURE);
}
ALIAS(_exit, _Exit);

/* The client's threads would keep the process alive after the program's last. */
WRAP(void, pthread_exit, (void *result))
{
    if (syscall(SYS_gettid) == getpid()) /* gettid() came with glibc 2.30 */
        offloading_stop(NULL);
    REAL(pthread_exit)(result);
}

/* A child of vfork would change its parent's record of descriptors, and runs no fork handlers. */
WRAP(pid_t, vfork, (void))
{
    return fork();
}

/* The new program could not tell anyone of the loss. */
static void before_exec(void)
{
    if (!offloading_stop("another program inherits it, as by a shell's >"))
        _exit(EXIT_FAILURE);
}

static void before_spawn(void)
{
    offloading_suspend(CHILD);
}

/* The client's own descriptors are about to go too. */
static void before_closing_all(void)
{
    offloading_stop("descriptors are closed by the range");
}

#define SUSPENDING(suspend, type, name, parameters, arguments)                                     \
    WRAP(type, name, parameters)                                                                   \
    {                                                                                              \
        (suspend)();                                                                               \
        type result = REAL(name)(UNPACK arguments);                                                \
        offloading_resume();                                                                       \
        return result;                                                                             \
    }

// clang-format off
SUSPENDING(before_exec, int, execve, (const char *path, words argv, words env), (path, argv, env))
SUSPENDING(before_exec, int, execvpe, (const char *path, words argv, words env), (path, argv, env))
SUSPENDING(before_exec, int, execv, (const char *path, words argv), (path, argv))
SUSPENDING(before_exec, int, execvp, (const char *path, words argv), (path, argv))
SUSPENDING(before_exec, int, fexecve, (int fd, words argv, words env), (fd, argv, env))
SUSPENDING(before_exec, int, execveat, (int at, const char *path, words argv, words env, int flags),
           (at, path, argv, env, flags))

SUSPENDING(before_spawn, int, system, (const char *command), (command))
SUSPENDING(before_spawn, FILE *, popen, (const char *command, const char *mode), (command, mode))
SUSPENDING(before_spawn, int, posix_spawn,
           (pid_t *child, const char *path, void *actions, void *options, words argv, words env),
           (child, path, actions, options, argv, env))
SUSPENDING(before_spawn, int, posix_spawnp,
           (pid_t *child, const char *path, void *actions, void *options, words argv, words env),
           (child, path, actions, options, argv, env))

SUSPENDING(before_closing_all, int, close_range, (unsigned first, unsigned last, int flags),
           (first, last, flags))
// clang-format on

WRAP(void, closefrom, (int first))
{
    before_closing_all();
    REAL(closefrom)(first);
    offloading_resume();
}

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

/* libaio, and some users of io_uring, come this way. Their requests could name any descriptor. */
WRAP(long, syscall, (long number, long a, long b, long c, long d, long e, long f))
{
    if (number == SYS_io_setup || number == SYS_io_uring_setup)
        offloading_suspend("the process uses the kernel's asynchronous I/O");
    return REAL(syscall)(number, a, b, c, d, e, f);
}

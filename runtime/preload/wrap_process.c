/* The calls that start a program, or end this one. */
#include "preload/guard.h"
#include "preload/lifetime.h"
#include "preload/status.h"
#include "preload/wrap.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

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

/* The calls that start a program, or end this one. */
#include "preload/guard.h"
#include "preload/lifetime.h"
#include "preload/wrap.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef char *const *words;

WRAP(void, _exit, (int status))
{
    REAL(_exit)(drain("exit") == 0 || status != 0 ? status : EXIT_FAILURE);
}
ALIAS(_exit, _Exit);

static int before_exec(void)
{
    int error = drain("exec");
    return failing_with(-(error ? error : await_turn_to_start("exec")), PASS);
}

static int before_spawn(void)
{
    int error = await_turn_to_start("posix_spawn");
    return error ? -error : PASS;
}

WRAP(FILE *, popen, (const char *command, const char *mode))
{
    return failing_with(-await_turn_to_start("popen"), 0) ? NULL : REAL(popen)(command, mode);
}

#define EXECS(name, parameters, arguments)                                                         \
    TRYING(true, before_exec(), int, name, parameters, arguments)
#define SPAWNS(name)                                                                               \
    TRYING(true, before_spawn(), int, name,                                                        \
           (pid_t * child, const char *path, void *actions, void *options, words argv, words env), \
           (child, path, actions, options, argv, env))

// clang-format off
EXECS(execve, (const char *path, words argv, words env), (path, argv, env))
EXECS(execvpe, (const char *path, words argv, words env), (path, argv, env))
EXECS(execv, (const char *path, words argv), (path, argv))
EXECS(execvp, (const char *path, words argv), (path, argv))
EXECS(fexecve, (int fd, words argv, words env), (fd, argv, env))
EXECS(execveat, (int at, const char *path, words argv, words env, int flags),
      (at, path, argv, env, flags))

SPAWNS(posix_spawn)
SPAWNS(posix_spawnp)
TRYING(true, failing_with(-await_turn_to_start("system"), PASS), int, system, (const char *command),
       (command))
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

#include "store/on_commit.h"

#include "base/daemon.h"
#include "base/error.h"
#include "base/program.h"
#include "base/thread_pool.h"

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BACKLOG_MAX = 100000
};

struct call {
    struct dio_list in_backlog;
    char path[];
};

struct dio_hook {
    const char *program;
    struct dio_thread_pool *runner;
    atomic_size_t backlog_length;
};

static bool is_executable(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static bool can_run(const char *program)
{
    if (strchr(program, '/'))
        return is_executable(program);
    for (const char *entry = getenv("PATH"); entry && *entry; entry += *entry == ':') {
        char path[PATH_MAX];
        size_t length = strcspn(entry, ":");
        snprintf(path, sizeof path, "%.*s/%s", (int)length, entry, program);
        if (is_executable(path))
            return true;
        entry += length;
    }
    return false;
}

static void run(void *context, struct dio_list *task)
{
    struct dio_hook *hook = context;
    struct call *call = DIO_CONTAINER(task, struct call, in_backlog);
    const char *words[] = {hook->program, call->path, NULL};
    int status = dio_program_run((struct dio_program){words, .input = -1});
    if (status < 0)
        dio_log("cannot run %s for %s: %s", hook->program, call->path, dio_strerror(status));
    else if (status != 0)
        dio_log("%s failed for %s, which is committed all the same", hook->program, call->path);
    hook->backlog_length--;
    free(call);
}

struct dio_hook *dio_hook_start(const char *program)
{
    if (!can_run(program)) {
        dio_fail(-ENOENT, "--on-commit: '%s' is not an executable program (it takes no arguments)",
                 program);
        return NULL;
    }
    struct dio_hook *hook = dio_must_allocate(sizeof *hook);
    hook->program = program;
    hook->runner = dio_must_create_thread_pool("on-commit", 1, run, hook);
    return hook;
}

void dio_hook_post(struct dio_hook *hook, const char *directory, const char *name)
{
    if (hook->backlog_length >= BACKLOG_MAX) {
        dio_log("%s is %d files behind, and will not be run for %s/%s", hook->program, BACKLOG_MAX,
                directory, name);
        return;
    }
    size_t path_size = strlen(directory) + strlen(name) + 2;
    struct call *call = dio_must_allocate(sizeof *call + path_size);
    snprintf(call->path, path_size, "%s/%s", directory, name);
    dio_list_init(&call->in_backlog);
    hook->backlog_length++;
    dio_thread_pool_submit(hook->runner, &call->in_backlog);
}

void dio_hook_finish(struct dio_hook *hook)
{
    dio_thread_pool_destroy(hook->runner);
    free(hook);
}

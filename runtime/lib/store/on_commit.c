#include "store/on_commit.h"

#include "base/daemon.h"
#include "base/error.h"
#include "base/program.h"
#include "base/system.h"
#include "core/list.h"

#include <errno.h>
#include <limits.h>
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
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t posted;
    struct dio_list backlog;
    size_t backlog_length;
    bool finishing;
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

static void run(const char *program, const char *path)
{
    const char *words[] = {program, path, NULL};
    int status = dio_program_run((struct dio_program){words, .input = -1});
    if (status < 0)
        dio_log("cannot run %s for %s: %s", program, path, dio_strerror(status));
    else if (status != 0)
        dio_log("%s failed for %s, which is committed all the same", program, path);
}

static struct call *take_call(struct dio_hook *hook)
{
    pthread_mutex_lock(&hook->lock);
    while (dio_list_empty(&hook->backlog) && !hook->finishing)
        pthread_cond_wait(&hook->posted, &hook->lock);
    struct call *call = dio_list_first(&hook->backlog, struct call, in_backlog);
    if (call) {
        dio_list_remove(&call->in_backlog);
        hook->backlog_length--;
    }
    pthread_mutex_unlock(&hook->lock);
    return call;
}

static void *serve(void *argument)
{
    struct dio_hook *hook = argument;
    for (struct call *call; (call = take_call(hook)); free(call))
        run(hook->program, call->path);
    return NULL;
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
    pthread_mutex_init(&hook->lock, NULL);
    pthread_cond_init(&hook->posted, NULL);
    dio_list_init(&hook->backlog);
    if (dio_thread_start(&hook->thread, "on-commit", serve, hook) != 0)
        dio_die(1);
    return hook;
}

void dio_hook_post(struct dio_hook *hook, const char *directory, const char *name)
{
    size_t path_size = strlen(directory) + strlen(name) + 2;
    struct call *call = dio_must_allocate(sizeof *call + path_size);
    snprintf(call->path, path_size, "%s/%s", directory, name);
    dio_list_init(&call->in_backlog);
    pthread_mutex_lock(&hook->lock);
    if (hook->backlog_length < BACKLOG_MAX) {
        dio_list_move_to_end(&hook->backlog, &call->in_backlog);
        hook->backlog_length++;
        pthread_cond_signal(&hook->posted);
    } else {
        dio_log("%s is %d files behind, and will not be run for %s", hook->program, BACKLOG_MAX,
                call->path);
        free(call);
    }
    pthread_mutex_unlock(&hook->lock);
}

void dio_hook_finish(struct dio_hook *hook)
{
    pthread_mutex_lock(&hook->lock);
    hook->finishing = true;
    pthread_cond_signal(&hook->posted);
    pthread_mutex_unlock(&hook->lock);
    pthread_join(hook->thread, NULL);
    free(hook);
}

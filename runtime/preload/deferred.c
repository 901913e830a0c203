#include "preload/deferred.h"

#include "preload/files.h"
#include "preload/guard.h"
#include "preload/lifetime.h"
#include "preload/locks.h"
#include "preload/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFERRED_MAX (2 * OPEN_FILES_MAX)
#define COMMIT_WAIT_S 0.02

struct operation {
    enum {
        COMMIT,
        RENAME,
        UNLINK
    } kind;
    unsigned rounds_waited;
    uint64_t time_key;
    struct commit commit;
    struct path path, target;
};

/* Static, because a thread that a fatal signal has stopped may hold the allocator's lock. */
static struct operation ring[DEFERRED_MAX];
static _Atomic uint64_t done, added;
static atomic_bool has_synced;

static struct operation *operation_at(uint64_t serial)
{
    return &ring[serial % DEFERRED_MAX];
}

void note_loss(const struct path *path, const char *reason)
{
    report_failure(path_name(path), reason);
    report_loss_to_run();
    locks_assert(FAILED, 0);
}

bool any_loss(void)
{
    return report_any_failure() || locks_other(FAILED, 0) || report_any_loss_in_run();
}

void note_fsync(void)
{
    has_synced = true;
}

bool lost_synced_file(void)
{
    return has_synced && report_any_failure();
}

static const char *adjust(const struct path *path, const struct commit *commit, int fd)
{
    struct stat status;
    if (fd < 0 && errno != ENOENT)
        return strerror(errno);
    if (fd < 0 || fstat(fd, &status) != 0 || status.st_size != commit->size)
        return "it was committed, but not here; is DARTIO_DIR the server's --dir?";
    if (status.st_gid != commit->group && chown(path->text, (uid_t)-1, commit->group) != 0)
        return "its group cannot be set";
    if ((status.st_mode & ALLPERMS) != commit->mode && chmod(path->text, commit->mode) != 0)
        return "its mode cannot be set";
    return NULL;
}

int commit_finish(const struct path *path, const struct commit *commit, int flags)
{
    if (dart.wait(dart.client, commit->ticket, -1) != 0) {
        note_loss(path, dart.last_error());
        return -1;
    }
    int fd = open(path->text, flags | O_CLOEXEC | O_NOFOLLOW);
    const char *problem = adjust(path, commit, fd);
    if (!problem)
        return fd;
    note_loss(path, problem);
    if (fd >= 0)
        close(fd);
    return -1;
}

bool deferred_have_room(void)
{
    return added - done < DEFERRED_MAX - OPEN_FILES_MAX;
}

static void add(struct operation operation, const struct path *path)
{
    operation.path = *path;
    operation.time_key = key_of_now();
    locks_assert(PENDING, operation.time_key);
    if (operation.kind != COMMIT) /* whose file was begun when it was opened */
        report_begun(path_name(path));
    *operation_at(added) = operation;
    added++;
    wake_worker();
}

void deferred_add_commit(const struct path *path, const struct commit *commit)
{
    add((struct operation){COMMIT, .commit = *commit}, path);
}

void deferred_add_rename(const struct path *path, const struct path *target)
{
    add((struct operation){RENAME, .target = *target}, path);
}

void deferred_add_unlink(const struct path *path)
{
    add((struct operation){UNLINK}, path);
}

bool deferred_pending(void)
{
    return done != added;
}

bool deferred_hold_synced_file(void)
{
    for (uint64_t serial = done; serial < added; serial++) {
        if (operation_at(serial)->commit.synced)
            return true;
    }
    return false;
}

enum fate deferred_fate(const struct path *path)
{
    for (uint64_t serial = added; serial-- > done;) {
        const struct operation *operation = operation_at(serial);
        if (path_equals(path, &operation->target))
            return WILL_EXIST;
        if (path_equals(path, &operation->path))
            return operation->kind == COMMIT ? WILL_EXIST : WILL_BE_GONE;
    }
    return UNTOUCHED;
}

void deferred_await_streams(void)
{
    for (uint64_t serial = done; serial < added; serial++) {
        if (operation_at(serial)->kind == COMMIT)
            dart.wait(dart.client, operation_at(serial)->commit.ticket, -1);
    }
}

static bool try_commit(const struct operation *operation, double wait_s)
{
    if (dart.wait(dart.client, operation->commit.ticket, wait_s) == -EAGAIN)
        return false;
    int fd = commit_finish(&operation->path, &operation->commit, O_PATH);
    if (fd >= 0)
        close(fd);
    return true;
}

/* The program's own fsync of the directory, if it made one, came before the rename. */
static int rename_durably(const struct operation *operation)
{
    if (rename(operation->path.text, operation->target.text) != 0)
        return -errno;
    int directory = open(path_parent(&operation->target).text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return -errno;
    int error = fsync(directory) == 0 || errno == EINVAL ? 0 : -errno;
    close(directory);
    return error;
}

/* Other ranks' files are part of the new checkpoint too. Only earlier deferred operations are
 * waited for, so the waits cannot form a circle. */
static bool try_removal(const struct operation *operation)
{
    if (locks_other_up_to(PENDING, operation->time_key - 1))
        return false;
    if (any_loss()) {
        report_refusal(path_name(&operation->path));
        return true;
    }
    unlock();
    int error = operation->kind == RENAME           ? rename_durably(operation)
                : unlink(operation->path.text) == 0 ? 0
                                                    : -errno;
    lock();
    if (error)
        note_loss(&operation->path, strerror(-error));
    return true;
}

static void release(const struct path *path)
{
    if (path->text[0] && deferred_fate(path) == UNTOUCHED)
        locks_retract(CLAIMED, key_of_path(path));
}

static void retire(const struct operation *operation)
{
    report_ended(path_name(&operation->path));
    done++;
    release(&operation->path);
    release(&operation->target);
    locks_retract(PENDING, operation->time_key);
}

/* The worker only polls, because a trace counts time in dart_wait as the program's. */
void deferred_advance(void)
{
    struct operation *operation = operation_at(done);
    if (operation->kind == COMMIT ? try_commit(operation, 0) : try_removal(operation))
        retire(operation);
    else
        back_off(operation->rounds_waited++);
}

void deferred_sleep(unsigned round)
{
    const struct operation *operation = operation_at(done);
    if (!deferred_pending() || operation->kind != COMMIT)
        back_off(round);
    else if (try_commit(operation, COMMIT_WAIT_S))
        retire(operation);
    else
        back_off(0);
}

void deferred_await_own(void)
{
    uint64_t goal = added;
    for (unsigned round = 0; done < goal; round++)
        deferred_sleep(round);
}

void deferred_await_all(void)
{
    uint64_t now_key = key_of_now();
    deferred_await_own();
    for (unsigned round = 0; locks_other_up_to(PENDING, now_key); round++)
        back_off(round);
}

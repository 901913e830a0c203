#include "operate/reconcile.h"

#include "base/clock.h"
#include "base/system.h"
#include "operate/intermediates.h"
#include "operate/job.h"
#include "operate/workers.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define REMOVED_TOO_SOON "--keep removed the step before its turn"

/* One chain's go at one step. */
struct turn {
    struct dio_host *host;
    int root;
    const struct dio_output *owed;
    size_t owed_count;
    struct dio_chain *chain;
    struct dio_snapshot snapshot;
    struct dio_outputs statuses;
};

/* An output in the making. */
struct draft {
    struct turn *turn;
    struct dio_output status;
    char path[PATH_MAX + sizeof(struct dio_ledger_path)];
};

static const struct dio_output *status_of(const struct turn *turn, const char *suffix)
{
    for (size_t i = 0; i < turn->statuses.list.count; i++) {
        if (strcmp(turn->statuses.list.items[i].suffix, suffix) == 0)
            return &turn->statuses.list.items[i];
    }
    return NULL;
}

static struct dio_output pending(const struct turn *turn, const char *suffix)
{
    return (struct dio_output){turn->owed->step,   suffix,
                               turn->owed->chain,  "",
                               DIO_OUTPUT_PENDING, .version = turn->snapshot.version};
}

static bool is_waiting(const struct dio_output *status)
{
    return status->state == DIO_OUTPUT_PENDING && !status->version;
}

/* The old file goes before the new one is begun, so that it cannot be taken for it. */
static int replace_status(const struct turn *turn, const struct dio_output *status)
{
    const struct dio_output *old = status_of(turn, status->suffix);
    if (old && old->inode)
        dio_output_retire(turn->root, old);
    return dio_status_write(turn->root, status);
}

static int record_failure(const struct turn *turn, struct dio_output status, const char *reason)
{
    status.state = DIO_OUTPUT_FAILED;
    status.reason = reason;
    dio_log("%s failed: %s", dio_output_name(status.step, status.suffix).text, reason);
    turn->host->failed++;
    return replace_status(turn, &status);
}

/* For when no operator can be run. What another host has settled meanwhile stands. */
static int fail_what_is_owed(const struct turn *turn, const char *cause)
{
    char reason[DIO_ERROR_TEXT_BYTES];
    snprintf(reason, sizeof reason, "%s", cause);
    int error = 0;
    for (size_t i = 0; i < turn->owed_count && !error; i++) {
        const struct dio_output *owed = &turn->owed[i], *old = status_of(turn, owed->suffix);
        if (owed->rank == turn->owed->rank && owed->suffix[0] &&
            (!old || old->state == DIO_OUTPUT_PENDING))
            error = record_failure(turn, pending(turn, owed->suffix), reason);
    }
    return error;
}

static bool was_removed(const struct turn *turn)
{
    struct dio_catalog *catalog = &turn->host->catalog;
    dio_catalog_refresh(catalog);
    const struct dio_catalog_entry *last = dio_catalog_last_published(
        catalog, dio_share_name(turn->owed->step, turn->owed->rank).text);
    return last && last->expired;
}

static void run_workers(const struct turn *turn, struct dio_worker *workers, size_t count,
                        int (*work)(struct dio_stage stage, void *context))
{
    int stop = count > 0 ? dio_workers_run(workers, count, work) : 0;
    if (!stop)
        return;
    dio_partials_clear(turn->root, turn->owed->step);
    raise(stop);
    _exit(128 + stop);
}

/* While the step is incomplete. */

/* Visits the typed shares that are owed, until a visit fails. */
static int each_owed_share(struct turn *turn, struct dio_stage stage,
                           int (*visit)(struct dio_stage stage, struct dio_share *share))
{
    int result = 0;
    for (size_t s = 0, o = 0; s < turn->snapshot.shares.count && !result; s++) {
        struct dio_share *share = &turn->snapshot.shares.items[s];
        while (o + 1 < turn->owed_count && turn->owed[o].rank < share->commit.rank)
            o++;
        if (turn->owed[o].rank == share->commit.rank && dio_share_load_index(share) == 0 &&
            share->index.size > 0)
            result = visit(stage, share);
    }
    return result;
}

static int stop_at_first(struct dio_stage stage, struct dio_share *share)
{
    (void)stage;
    (void)share;
    return 1;
}

static int derive_owed(struct dio_stage stage, void *turn)
{
    return each_owed_share(turn, stage, dio_job_derive);
}

/* The statuses keep the chain for whoever finds the step complete. */
static int wait_for_the_rest(struct turn *turn)
{
    if (!each_owed_share(turn, (struct dio_stage){0}, stop_at_first))
        return 0;
    int error = 0;
    for (size_t i = 0; i < turn->chain->count && !error; i++) {
        struct dio_output status = pending(turn, turn->chain->operators[i].suffix);
        const struct dio_output *old = status_of(turn, status.suffix);
        if (status.suffix[0] && !(old && is_waiting(old) && !strcmp(old->chain, status.chain)))
            error = replace_status(turn, &status);
    }
    return error;
}

/* This only gets ahead. What fails here is tried again, and reported, once the step is complete. */
static void derive_early(struct turn *turn)
{
    struct dio_worker workers[DIO_CHAIN_OPERATORS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < turn->chain->count; i++) {
        if (turn->chain->operators[i].hooks->derive)
            workers[count++] = (struct dio_worker){{turn->chain, &turn->chain->operators[i]}, turn};
    }
    run_workers(turn, workers, count, derive_owed);
}

/* Once it is complete. */

static bool is_settled(const struct turn *turn, const struct dio_output *wanted)
{
    const struct dio_output *old = status_of(turn, wanted->suffix);
    if (!old || old->version != wanted->version || old->recipe != wanted->recipe)
        return false;
    if (old->state == DIO_OUTPUT_FAILED)
        return !turn->host->by_hand;
    bool is_done = old->state == DIO_OUTPUT_DONE && !turn->host->redoes &&
                   dio_output_is_in_place(turn->root, old);
    turn->host->done += is_done;
    return is_done;
}

/* A file that cannot be read may be typed, and the workers will say what is wrong with it. */
static bool may_be_typed(struct dio_snapshot *snapshot)
{
    bool typed = false;
    for (size_t i = 0; i < snapshot->shares.count; i++) {
        struct dio_share *share = &snapshot->shares.items[i];
        typed |= dio_share_load_index(share) != 0 || share->index.size > 0;
    }
    return typed;
}

static int combine(struct dio_stage stage, void *context)
{
    struct draft *draft = context;
    struct dio_snapshot *snapshot = &draft->turn->snapshot;
    struct dio_ledger_path work = dio_ledger_path(DIO_LEDGER_WORK, snapshot->step, "");
    int directory = dio_path_open_parent(draft->turn->root, work.text, true);
    int error = directory < 0
                    ? dio_fail(directory, "cannot make %s: %s", work.text, dio_strerror(directory))
                    : 0;
    dio_close(&directory);
    for (size_t i = 0; i < snapshot->shares.count && !error; i++) {
        struct dio_share *share = &snapshot->shares.items[i];
        error = dio_share_load_index(share);
    }
    return error ? error : dio_job_combine(stage, snapshot, draft->path);
}

/* Gives what dio_committed_open does. */
static int look_up(struct dio_catalog *catalog, const char *name)
{
    struct dio_committed file;
    int error = dio_committed_open(catalog, name, dio_now_ns(), &file);
    dio_committed_close(&file);
    return error;
}

/* In a copy of the destination, a status no longer knows its file by the inode. */
static int begin(const struct draft *draft)
{
    const struct turn *turn = draft->turn;
    struct dio_ledger_path name = dio_output_name(draft->status.step, draft->status.suffix);
    int error = replace_status(turn, &draft->status);
    if (!error && look_up(&turn->host->catalog, name.text) == -ENODATA)
        unlinkat(turn->root, name.text, 0);
    return error;
}

/* An operator need not have made a file. */
static int move_into_place(struct draft *draft, const char *name)
{
    int root = draft->turn->root;
    int fd = open(draft->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : dio_fail_errno("cannot open what the operator made");
    struct stat file;
    int error = fstat(fd, &file) == 0 && fsync(fd) == 0 ? 0 : dio_fail_errno("cannot sync it");
    close(fd);
    if (error)
        return error;
    if (!S_ISREG(file.st_mode))
        return dio_fail(-EINVAL, "what the operator made is not a regular file");
    int found = look_up(&draft->turn->host->catalog, name);
    if (found == 0 || found == -EBADMSG)
        return dio_fail(-EEXIST, "a client has committed a file of that name; use as=LABEL");
    /* Should this process die after the rename, the status must know the file to retire it. */
    draft->status.inode = file.st_ino;
    draft->status.size_bytes = (uint64_t)file.st_size;
    error = dio_status_write(root, &draft->status);
    if (!error && renameat(AT_FDCWD, draft->path, root, name) != 0)
        error = dio_fail_errno("cannot give it its name");
    return error ? error : dio_ledger_sync_entry(root, name);
}

static int conclude(struct draft *draft, const struct dio_worker *worker, bool removed)
{
    struct turn *turn = draft->turn;
    if (worker->error)
        return record_failure(turn, draft->status, removed ? REMOVED_TOO_SOON : worker->reason);
    struct dio_ledger_path name = dio_output_name(draft->status.step, draft->status.suffix);
    if (move_into_place(draft, name.text) != 0)
        return record_failure(turn, draft->status, dio_error_text());
    draft->status.state = DIO_OUTPUT_DONE;
    turn->host->done++;
    dio_log("%s is done", name.text);
    return dio_status_write(turn->root, &draft->status);
}

static bool has_changed(const struct turn *turn)
{
    struct dio_snapshot now;
    bool changed = dio_snapshot_take(&now, &turn->host->catalog, turn->owed->step) == 0 &&
                   now.version != turn->snapshot.version;
    dio_snapshot_free(&now);
    return changed;
}

/* Gives -EAGAIN if the step was written anew meanwhile. */
static int make_outputs(struct turn *turn)
{
    struct draft drafts[DIO_CHAIN_OPERATORS_MAX];
    struct dio_worker workers[DIO_CHAIN_OPERATORS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < turn->chain->count; i++) {
        struct dio_stage stage = {turn->chain, &turn->chain->operators[i]};
        struct draft *draft = &drafts[count];
        *draft = (struct draft){turn, pending(turn, stage.which->suffix)};
        draft->status.recipe = dio_stage_recipe(stage);
        snprintf(draft->path, sizeof draft->path, "%s/%s", turn->host->directory,
                 dio_draft_path(draft->status.step, draft->status.suffix).text);
        if (stage.which->suffix[0] && !is_settled(turn, &draft->status))
            workers[count++] = (struct dio_worker){stage, draft};
    }
    if (count == 0)
        return 0;
    if (!may_be_typed(&turn->snapshot)) {
        for (size_t i = 0; i < turn->statuses.list.count; i++)
            dio_output_retire(turn->root, &turn->statuses.list.items[i]);
        return 0;
    }
    int error = 0;
    for (size_t i = 0; i < count && !error; i++)
        error = begin(&drafts[i]);
    if (error)
        return error;
    run_workers(turn, workers, count, combine);
    bool changed = has_changed(turn), removed = changed && was_removed(turn);
    if (changed && !removed)
        return -EAGAIN;
    for (size_t i = 0; i < count && !error; i++)
        error = conclude(&drafts[i], &workers[i], removed);
    return error;
}

static int take_turn(struct turn *turn, int lock)
{
    struct dio_step_id step = turn->owed->step;
    int error = dio_statuses_read(turn->root, step, &turn->statuses);
    error = error ? error : dio_snapshot_take(&turn->snapshot, &turn->host->catalog, step);
    if (error)
        return error;
    if (!turn->snapshot.version && turn->host->by_hand) {
        turn->host->incomplete++;
        return 0;
    }
    if (!turn->snapshot.version && was_removed(turn))
        return fail_what_is_owed(turn, REMOVED_TOO_SOON);
    if (dio_chain_load(turn->owed->chain, (struct dio_chain_rules){0}, &turn->chain) != 0)
        return fail_what_is_owed(turn, dio_error_text());
    if (turn->snapshot.version)
        return make_outputs(turn);
    error = wait_for_the_rest(turn);
    flock(lock, LOCK_UN); /* each server derives its own ranks, beside the others */
    derive_early(turn);
    return error;
}

static int settle_chain(struct dio_host *host, const struct dio_output *owed, size_t count,
                        int lock, bool *is_complete)
{
    int error;
    do {
        struct turn turn = {host, host->catalog.root, owed, count};
        flock(lock, LOCK_EX);
        error = take_turn(&turn, lock);
        *is_complete = turn.snapshot.version != 0;
        dio_chain_free(turn.chain);
        dio_snapshot_free(&turn.snapshot);
        dio_outputs_free(&turn.statuses);
    } while (error == -EAGAIN);
    return error;
}

/* Ranks that came earlier may have come under other chains. */
static int settle_waiting(struct dio_host *host, struct dio_step_id step, int lock,
                          bool *is_complete)
{
    struct dio_outputs statuses = {0};
    int error = dio_statuses_read(host->catalog.root, step, &statuses);
    for (size_t i = 0; i < statuses.list.count && *is_complete && !error; i++) {
        const struct dio_output *status = &statuses.list.items[i];
        if (is_waiting(status) && status->is_trusted)
            error = settle_chain(host, status, 1, lock, is_complete);
    }
    dio_outputs_free(&statuses);
    return error;
}

/* The step's lock makes hosts take turns, so that the second finds the work done. */
int dio_settle(struct dio_host *host, const struct dio_output *owed, size_t count)
{
    int root = host->catalog.root;
    int lock = dio_ledger_open(root, dio_ledger_path(DIO_LEDGER_STEPS, owed->step, "lock").text,
                               O_RDWR | O_CREAT);
    bool is_complete = false;
    int error = lock < 0 ? lock : settle_chain(host, owed, count, lock, &is_complete);
    if (!error && !host->by_hand)
        error = settle_waiting(host, owed->step, lock, &is_complete);
    if (is_complete)
        dio_partials_clear(root, owed->step);
    dio_close(&lock);
    return error;
}

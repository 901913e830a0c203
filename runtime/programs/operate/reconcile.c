#include "operate/reconcile.h"

#include "base/clock.h"
#include "base/system.h"
#include "operate/intermediates.h"
#include "operate/job.h"
#include "operate/readers.h"
#include "operate/step_turn.h"
#include "operate/workers.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define REMOVED_TOO_SOON "--keep removed the step before its turn"

/* One chain's go at one step. */
struct pass {
    struct dio_host *host;
    int root;
    struct dio_step_turn *turn;
    const struct dio_output *pending;
    size_t pending_count;
    struct dio_chain *chain;
    struct dio_snapshot snapshot;
    struct dio_outputs statuses;
};

/* An output in the making. */
struct draft {
    struct pass *pass;
    struct dio_output status;
    char path[PATH_MAX + sizeof(struct dio_ledger_path)];
};

static const struct dio_output *status_of(const struct pass *pass, const char *suffix)
{
    for (size_t i = 0; i < pass->statuses.list.count; i++) {
        if (strcmp(pass->statuses.list.items[i].suffix, suffix) == 0)
            return &pass->statuses.list.items[i];
    }
    return NULL;
}

static struct dio_output pending_status(const struct pass *pass, const char *suffix)
{
    return (struct dio_output){pass->pending->step,  suffix,
                               pass->pending->chain, "",
                               DIO_OUTPUT_PENDING,   .version = pass->snapshot.version};
}

static bool is_waiting(const struct dio_output *status)
{
    return status->state == DIO_OUTPUT_PENDING && !status->version;
}

/* The old file goes before the new one is begun, so that it cannot be taken for it. */
static int replace_status(const struct pass *pass, const struct dio_output *status)
{
    const struct dio_output *old = status_of(pass, status->suffix);
    if (old && old->inode)
        dio_output_retire(pass->root, old);
    return dio_status_write(pass->root, status);
}

static int record_failure(const struct pass *pass, struct dio_output status, const char *reason)
{
    status.state = DIO_OUTPUT_FAILED;
    status.reason = reason;
    dio_log("%s failed: %s", dio_output_name(status.step, status.suffix).text, reason);
    pass->host->failed++;
    return replace_status(pass, &status);
}

/* For when no operator can be run. What another host has reconciled meanwhile stands. */
static int fail_what_is_pending(const struct pass *pass, const char *cause)
{
    char reason[DIO_ERROR_TEXT_BYTES];
    snprintf(reason, sizeof reason, "%s", cause);
    int error = 0;
    for (size_t i = 0; i < pass->pending_count && !error; i++) {
        const struct dio_output *pending = &pass->pending[i],
                                *old = status_of(pass, pending->suffix);
        if (pending->rank == pass->pending->rank && pending->suffix[0] &&
            (!old || old->state == DIO_OUTPUT_PENDING))
            error = record_failure(pass, pending_status(pass, pending->suffix), reason);
    }
    return error;
}

static bool has_later_step(struct dio_catalog *catalog, struct dio_step_id step)
{
    dio_numbers steps;
    bool found = dio_series_list(catalog, step.series, &steps) == 0 && steps.count > 0 &&
                 steps.items[steps.count - 1] > step.number;
    free(steps.items);
    return found;
}

/* A step's records go with it. But a part that has yet to get its name has a partial file. */
static bool was_removed(const struct pass *pass)
{
    struct dio_step_id step = pass->pending->step;
    struct dio_step_listing listing = {0};
    int directory =
        dio_path_open_parent(pass->root, dio_step_path(step.series, step.number).text, false);
    int error = directory < 0 ? directory : dio_step_list(directory, &listing);
    bool is_gone = error ? dio_fs_is_gone(error) : !listing.has_partials;
    for (size_t i = 0; i < listing.ranks.count; i++)
        is_gone &= listing.ranks.items[i] != pass->pending->rank;
    dio_step_listing_free(&listing);
    dio_close(&directory);
    return is_gone && has_later_step(&pass->host->catalog, step);
}

static void run_workers(const struct pass *pass, struct dio_worker *workers, size_t count,
                        int (*work)(struct dio_stage stage, void *context))
{
    int stop = count > 0 ? dio_workers_run(workers, count, work) : 0;
    if (!stop)
        return;
    dio_intermediates_clear(pass->root, pass->pending->step);
    dio_step_turn_end(pass->turn);
    dio_lease_end(pass->host->lease);
    raise(stop);
    _exit(128 + stop);
}

/* What a worker writes is private. An output gets its readers only when it is whole. */
static int set_up_worker(const struct pass *pass)
{
    dio_parallel_after_fork(pass->host->catalog.parallel);
    struct dio_ledger_path work = dio_ledger_path(DIO_LEDGER_WORK, pass->pending->step, "");
    int directory = dio_path_open_parent(pass->root, work.text, true);
    if (directory < 0)
        return dio_fail(directory, "cannot make %s: %s", work.text, dio_strerror(directory));
    dio_close(&directory);
    umask(S_IRWXG | S_IRWXO);
    return 0;
}

/* While the step is incomplete. */

/* Visits the typed ranks' parts that are pending, until a visit fails. */
static int each_pending_rank_part(struct pass *pass, struct dio_stage stage,
                                  int (*visit)(struct dio_stage stage,
                                               struct dio_rank_part *rank_part))
{
    int result = 0;
    for (size_t s = 0, o = 0; s < pass->snapshot.rank_parts.count && !result; s++) {
        struct dio_rank_part *rank_part = &pass->snapshot.rank_parts.items[s];
        while (o + 1 < pass->pending_count && pass->pending[o].rank < rank_part->writer.rank)
            o++;
        if (pass->pending[o].rank == rank_part->writer.rank &&
            dio_rank_part_load_index(rank_part) == 0 && rank_part->index.size > 0)
            result = visit(stage, rank_part);
    }
    return result;
}

static int stop_at_first(struct dio_stage stage, struct dio_rank_part *rank_part)
{
    (void)stage;
    (void)rank_part;
    return 1;
}

static int derive_pending(struct dio_stage stage, void *context)
{
    struct pass *pass = context;
    int error = set_up_worker(pass);
    return error ? error : each_pending_rank_part(pass, stage, dio_job_derive);
}

/* The statuses keep the chain for whoever finds the step complete. */
static int wait_for_the_rest(struct pass *pass)
{
    if (!each_pending_rank_part(pass, (struct dio_stage){0}, stop_at_first))
        return 0;
    int error = 0;
    for (size_t i = 0; i < pass->chain->count && !error; i++) {
        struct dio_output status = pending_status(pass, pass->chain->operators[i].suffix);
        const struct dio_output *old = status_of(pass, status.suffix);
        if (status.suffix[0] && !(old && is_waiting(old) && !strcmp(old->chain, status.chain)))
            error = replace_status(pass, &status);
    }
    return error;
}

/* This only gets ahead. What fails here is tried again, and reported, once the step is complete. */
static void derive_early(struct pass *pass)
{
    if (!each_pending_rank_part(pass, (struct dio_stage){0}, stop_at_first))
        return;
    struct dio_worker workers[DIO_CHAIN_OPERATORS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < pass->chain->count; i++) {
        if (pass->chain->operators[i].hooks->derive)
            workers[count++] = (struct dio_worker){{pass->chain, &pass->chain->operators[i]}, pass};
    }
    run_workers(pass, workers, count, derive_pending);
}

/* Once it is complete. */

static bool is_reconciled(const struct pass *pass, const struct dio_output *wanted)
{
    const struct dio_output *old = status_of(pass, wanted->suffix);
    if (!old || old->version != wanted->version || old->recipe != wanted->recipe)
        return false;
    if (old->state == DIO_OUTPUT_FAILED)
        return !pass->host->by_hand;
    bool is_done = old->state == DIO_OUTPUT_DONE && !pass->host->redoes &&
                   dio_output_is_in_place(pass->root, old);
    pass->host->done += is_done;
    return is_done;
}

/* A file that cannot be read may be typed, and the workers will say what is wrong with it. */
static bool may_be_typed(struct dio_snapshot *snapshot)
{
    bool typed = false;
    for (size_t i = 0; i < snapshot->rank_parts.count; i++) {
        struct dio_rank_part *rank_part = &snapshot->rank_parts.items[i];
        typed |= dio_rank_part_load_index(rank_part) != 0 || rank_part->index.size > 0;
    }
    return typed;
}

static int combine(struct dio_stage stage, void *context)
{
    struct draft *draft = context;
    struct dio_snapshot *snapshot = &draft->pass->snapshot;
    int error = set_up_worker(draft->pass);
    for (size_t i = 0; i < snapshot->rank_parts.count && !error; i++) {
        struct dio_rank_part *rank_part = &snapshot->rank_parts.items[i];
        error = dio_rank_part_load_index(rank_part);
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

/* As `cp --backup=numbered` would. */
static int set_aside(int root, const char *name)
{
    char backup[sizeof(struct dio_ledger_path) + 16];
    unsigned number = 0;
    do
        snprintf(backup, sizeof backup, "%s.~%u~", name, ++number);
    while (faccessat(root, backup, F_OK, AT_SYMLINK_NOFOLLOW) == 0);
    if (renameat(root, name, root, backup) != 0)
        return dio_fail_errno("cannot move %s out of the way", name);
    dio_log("%s is not known as an operator's output, and is kept as %s", name, backup);
    return 0;
}

/* In a copy of the destination, a status knows its file only by the size. */
static int begin(const struct draft *draft)
{
    const struct pass *pass = draft->pass;
    struct dio_ledger_path name = dio_output_name(draft->status.step, draft->status.suffix);
    const struct dio_output *old = status_of(pass, draft->status.suffix);
    bool is_own = old && old->inode && dio_output_is_in_place(pass->root, old);
    int error = replace_status(pass, &draft->status);
    if (error || look_up(&pass->host->catalog, name.text) != -ENODATA)
        return error;
    if (!is_own)
        return set_aside(pass->root, name.text);
    unlinkat(pass->root, name.text, 0);
    return 0;
}

/* An operator need not have made a file. */
static int move_into_place(struct draft *draft, const char *name)
{
    int root = draft->pass->root;
    int fd = open(draft->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : dio_fail_errno("cannot open what the operator made");
    struct stat file = {0};
    int error = dio_admit_readers_of(&draft->pass->snapshot, fd);
    if (!error && (fstat(fd, &file) != 0 || fsync(fd) != 0))
        error = dio_fail_errno("cannot sync it");
    close(fd);
    if (error)
        return error;
    if (!S_ISREG(file.st_mode))
        return dio_fail(-EINVAL, "what the operator made is not a regular file");
    int found = look_up(&draft->pass->host->catalog, name);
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
    struct pass *pass = draft->pass;
    if (worker->error)
        return record_failure(pass, draft->status, removed ? REMOVED_TOO_SOON : worker->reason);
    struct dio_ledger_path name = dio_output_name(draft->status.step, draft->status.suffix);
    if (move_into_place(draft, name.text) != 0)
        return record_failure(pass, draft->status, dio_error_text());
    draft->status.state = DIO_OUTPUT_DONE;
    pass->host->done++;
    dio_log("%s is done", name.text);
    return dio_status_write(pass->root, &draft->status);
}

static bool has_changed(const struct pass *pass)
{
    struct dio_snapshot now;
    bool changed = dio_snapshot_take(&now, &pass->host->catalog, pass->pending->step) == 0 &&
                   now.version != pass->snapshot.version;
    dio_snapshot_free(&now);
    return changed;
}

/* Gives -EAGAIN if the step was written anew meanwhile, or another host has had a turn. */
static int make_outputs(struct pass *pass)
{
    struct draft drafts[DIO_CHAIN_OPERATORS_MAX];
    struct dio_worker workers[DIO_CHAIN_OPERATORS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < pass->chain->count; i++) {
        struct dio_stage stage = {pass->chain, &pass->chain->operators[i]};
        struct draft *draft = &drafts[count];
        *draft = (struct draft){pass, pending_status(pass, stage.which->suffix)};
        draft->status.recipe = dio_stage_recipe(stage);
        snprintf(draft->path, sizeof draft->path, "%s/%s", pass->host->directory,
                 dio_draft_path(draft->status.step, draft->status.suffix).text);
        if (stage.which->suffix[0] && !is_reconciled(pass, &draft->status))
            workers[count++] = (struct dio_worker){stage, draft};
    }
    if (count == 0)
        return 0;
    if (!may_be_typed(&pass->snapshot)) {
        for (size_t i = 0; i < pass->statuses.list.count; i++)
            dio_output_retire(pass->root, &pass->statuses.list.items[i]);
        return 0;
    }
    int error = 0;
    for (size_t i = 0; i < count && !error; i++)
        error = begin(&drafts[i]);
    if (error)
        return error;
    run_workers(pass, workers, count, combine);
    if (!dio_step_turn_is_held(pass->turn))
        return -EAGAIN;
    bool changed = has_changed(pass), removed = changed && was_removed(pass);
    if (changed && !removed)
        return -EAGAIN;
    for (size_t i = 0; i < count && !error; i++)
        error = conclude(&drafts[i], &workers[i], removed);
    return error;
}

static int make_pass(struct pass *pass)
{
    struct dio_step_id step = pass->pending->step;
    int error = dio_statuses_read(pass->root, step, &pass->statuses);
    error = error ? error : dio_snapshot_take(&pass->snapshot, &pass->host->catalog, step);
    if (error)
        return error;
    if (!pass->snapshot.version && pass->host->by_hand) {
        pass->host->incomplete++;
        return 0;
    }
    if (!pass->snapshot.version && was_removed(pass))
        return fail_what_is_pending(pass, REMOVED_TOO_SOON);
    if (dio_chain_load(pass->pending->chain, (struct dio_chain_rules){0}, &pass->chain) != 0)
        return fail_what_is_pending(pass, dio_error_text());
    if (pass->snapshot.version)
        return make_outputs(pass);
    error = wait_for_the_rest(pass);
    dio_step_turn_end(pass->turn); /* each server derives its own ranks, beside the others */
    derive_early(pass);
    return error;
}

static int reconcile_chain(struct dio_host *host, const struct dio_output *pending, size_t count,
                           struct dio_step_turn *turn, bool *is_complete)
{
    int error;
    do {
        struct pass pass = {host, host->catalog.root, turn, pending, count};
        dio_step_turn_await(turn);
        error = make_pass(&pass);
        *is_complete = pass.snapshot.version != 0;
        dio_chain_free(pass.chain);
        dio_snapshot_free(&pass.snapshot);
        dio_outputs_free(&pass.statuses);
    } while (error == -EAGAIN);
    return error;
}

/* Ranks that came earlier may have come under other chains. */
static int reconcile_waiting(struct dio_host *host, struct dio_step_id step,
                             struct dio_step_turn *turn, bool *is_complete)
{
    struct dio_outputs statuses = {0};
    int error = dio_statuses_read(host->catalog.root, step, &statuses);
    for (size_t i = 0; i < statuses.list.count && *is_complete && !error; i++) {
        const struct dio_output *status = &statuses.list.items[i];
        if (is_waiting(status) && status->is_trusted)
            error = reconcile_chain(host, status, 1, turn, is_complete);
    }
    dio_outputs_free(&statuses);
    return error;
}

int dio_reconcile(struct dio_host *host, const struct dio_output *pending, size_t count)
{
    struct dio_step_turn turn;
    bool is_complete = false;
    int error = dio_step_turn_open(&turn, host->lease, host->catalog.root, pending->step);
    error = error ? error : reconcile_chain(host, pending, count, &turn, &is_complete);
    if (!error && !host->by_hand)
        error = reconcile_waiting(host, pending->step, &turn, &is_complete);
    if (is_complete && dio_step_turn_is_held(&turn))
        dio_intermediates_clear(host->catalog.root, pending->step);
    dio_step_turn_close(&turn);
    return error;
}

/* The core's jobs, on the threads that carry them out. */
#include "base/checksum.h"
#include "base/clock.h"
#include "store/explain.h"
#include "store/inquiry.h"
#include "store/on_commit.h"
#include "store/publish.h"
#include "store/runs.h"
#include "store/steward.h"
#include "store/store_private.h"

#include <stdio.h>

struct series_name {
    char text[DIO_NAME_MAX_BYTES + 1];
};

static struct series_name series_of(const struct dio_file *file)
{
    const struct dio_partial *partial = file->storage;
    struct series_name series;
    snprintf(series.text, sizeof series.text, "%.*s", (int)partial->step.series_length, file->name);
    return series;
}

/* The hold is taken in the order of the link's messages, so a client's release cannot overtake it.
 */
void dio_store_admit(struct dio_store *store, struct dio_store_link *link, struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    const struct dio_writer *writer = &file->open.writer;
    dio_partial_init(file);
    partial->tag = link->tag;
    if (!store->generations || !partial->is_part || writer->is_copy)
        return;
    partial->hold = dio_hold_take(store->holds, writer->run);
    partial->is_connected = dio_holds_has_client(store->holds, link, file->id.client);
}

/* Runs. */

static int enter_hold(struct dio_job *job, struct dio_entrant entrant, uint64_t *order)
{
    struct dio_partial *partial = job->file->storage;
    int error = dio_hold_enter(partial->hold, partial->generation, series_of(job->file).text,
                               entrant, order);
    job->reason = dio_explain_tenure(error);
    return error;
}

static int take_order(struct dio_directory *directory, struct dio_job *job)
{
    const struct dio_file *file = job->file;
    struct dio_partial *partial = file->storage;
    const struct dio_writer *writer = &file->open.writer;
    if (partial->hold)
        return enter_hold(
            job,
            (struct dio_entrant){writer->run, writer->rank == 0 ? file->id.client : 0,
                                 partial->step.step,
                                 partial->is_connected ? DIO_ENTER_IF_NEW : DIO_ENTER_IF_LAST},
            &partial->run_order);
    partial->run_order = writer->run_order;
    if (!partial->is_part || writer->rank != 0)
        return 0;
    return dio_runs_note_copy(&directory->catalog, series_of(file).text, *writer,
                              partial->step.step);
}

/* This daemon may have stood still for so long that another run has begun. */
static int check_tenure(struct dio_job *job)
{
    const struct dio_partial *partial = job->file->storage;
    if (!partial->hold || partial->adoption >= DIO_ADOPTED_NAMED)
        return 0;
    return enter_hold(job, (struct dio_entrant){job->file->open.writer.run, 0, partial->step.step},
                      &(uint64_t){0});
}

/* The end of a file. */

static void let_go(struct dio_directory *directory, struct dio_file *file, bool partial_is_gone)
{
    struct dio_partial *partial = file->storage;
    dio_partial_let_go(directory, file);
    if (partial_is_gone && partial->journal_page) {
        dio_journal_release(directory->journal, partial->journal_page);
        partial->journal_page = NULL;
    }
}

static int publish_part(const struct dio_store *store, struct dio_job *job)
{
    struct dio_file *file = job->file;
    const struct dio_partial *partial = file->storage;
    struct dio_generation *generation = partial->generation;
    struct series_name series = series_of(file);
    bool is_plain_bytes = !partial->adoption &&
                          dio_ending_is_final(&partial->ending, &file->commit) &&
                          partial->ending.outline_bytes == 0;
    struct dio_publication part = {series.text, partial->step.step, file->open.writer.rank,
                                   partial->tag, !is_plain_bytes};
    if (store->observer)
        store->observer->will_publish(generation->observer_state, &part);
    int error = check_tenure(job);
    error = error ? error : dio_publish(&generation->directory, file);
    if (store->observer)
        store->observer->did_publish(generation->observer_state, &part, !error);
    if (error)
        return error;
    dio_vigils_wake(store->vigils, series.text, part.step);
    dio_steward_post(generation->steward, series.text, part.step, &file->open.writer);
    return 0;
}

static int publish(const struct dio_store *store, struct dio_job *job)
{
    struct dio_file *file = job->file;
    const struct dio_partial *partial = file->storage;
    struct dio_directory *directory = &partial->generation->directory;
    int error = partial->is_part ? publish_part(store, job) : dio_publish(directory, file);
    if (error)
        return error;
    if (store->hook)
        dio_hook_post(store->hook, directory->path, file->final_name);
    let_go(directory, file, true);
    return 0;
}

/* A file is never published where the path no longer leads, but it is cleared away there. */
static void clear_up(struct dio_store *store, const struct dio_job *job)
{
    struct dio_partial *partial = job->file->storage;
    bool removes = job->type == DIO_JOB_REMOVE;
    if (!partial->generation && removes && job->file->id.epoch > 0)
        dio_store_follow(store, true, &partial->generation); /* for the earlier epochs' files */
    if (!partial->generation || partial->generation->directory.refusal)
        return;
    if (removes)
        dio_publish_nothing(&partial->generation->directory, job->file);
    let_go(&partial->generation->directory, job->file, removes);
}

/* Running. */

static int run_on_disk(const struct dio_store *store, struct dio_directory *directory,
                       struct dio_job *job)
{
    struct dio_file *file = job->file;
    int error = 0;
    switch (job->type) {
    case DIO_JOB_INVESTIGATE:
        return dio_investigate(directory, file);
    case DIO_JOB_CREATE:
        error = take_order(directory, job);
        return error ? error : dio_partial_create(directory, file);
    case DIO_JOB_TAKE_OVER:
        error = take_order(directory, job);
        return error ? error : dio_partial_take_over(directory, file);
    case DIO_JOB_SYNC:
        return dio_partial_sync(directory, job);
    case DIO_JOB_SEAL:
        return dio_publish_seal(directory, job);
    default:
        return publish(store, job);
    }
}

static int verify_blocks(const struct dio_write *write, const uint8_t *bytes)
{
    for (; write; bytes += write->extent.length, write = write->gathered) {
        if (dio_checksum(bytes, write->extent.length) != write->extent.checksum)
            return DIO_ERROR_DAMAGED;
    }
    return 0;
}

/* A block that can change is verified after it is written. If it fails, its bytes in the partial
 * file lie past the durable position, so the next epoch writes them again. */
static int write_blocks(const struct dio_job *job)
{
    const struct dio_payload *first = DIO_CONTAINER(job, struct dio_payload, write.job);
    const struct dio_partial *partial = job->file->storage;
    int error = first->is_shared ? 0 : verify_blocks(&first->write, first->bytes);
    if (!error && partial->generation)
        error = dio_partial_write(&partial->generation->directory, job->file, &first->write,
                                  first->bytes);
    return error || !first->is_shared ? error : verify_blocks(&first->write, first->bytes);
}

static int run(struct dio_store *store, struct dio_job *job)
{
    struct dio_partial *partial = job->file->storage;
    if (job->type == DIO_JOB_WRITE)
        return write_blocks(job);
    if (!store->generations)
        return 0;
    if (job->type == DIO_JOB_CLOSE || job->type == DIO_JOB_REMOVE) {
        clear_up(store, job);
        return 0;
    }
    int error = partial->generation ? 0 : dio_store_follow(store, true, &partial->generation);
    error = error ? error : partial->generation->directory.refusal;
    return error ? error : run_on_disk(store, &partial->generation->directory, job);
}

/* What is left to do once the lock is given up, when the file may be gone. */
struct aftermath {
    struct dio_generation *generation;
    bool leaves_generation;
    struct dio_descriptors to_close;
};

static struct aftermath wind_up(struct dio_store *store, struct dio_job *job)
{
    struct dio_file *file = job->file;
    struct dio_partial *partial = file->storage;
    bool is_gone = job->type == DIO_JOB_REMOVE || (job->type == DIO_JOB_PUBLISH && !job->error);
    struct aftermath after = {partial->generation, is_gone, {NULL, -1, -1}};
    if (is_gone || job->type == DIO_JOB_CLOSE)
        dio_hold_drop(&partial->hold);
    if (!after.generation)
        return after;
    struct dio_directory *directory = &after.generation->directory;
    directory->progress++;
    if (job->type == DIO_JOB_INVESTIGATE && !job->error && partial->adoption)
        job->error = dio_file_adopt(file, partial->adopted_epoch, partial->adopted_name);
    if (job->type != DIO_JOB_WRITE) {
        free(partial->adopted_name);
        partial->adopted_name = NULL;
    }
    if (directory->open_files > store->open_files_max && dio_job_leaves_file_at_rest(job))
        after.to_close = dio_partial_take_descriptors(file);
    after.generation->users++;
    return after;
}

static void clear_away(struct aftermath *after)
{
    if (!after->generation)
        return;
    dio_descriptors_close(&after->generation->directory, &after->to_close);
    if (after->leaves_generation)
        dio_generation_leave(after->generation);
    dio_generation_leave(after->generation);
}

/* Returns the next job, unless this thread has a call to make first. Waking another thread for it
 * would cost more than a small file's job does. */
static struct dio_job *carry_out(struct dio_store *store, struct dio_job *job)
{
    job->error = run(store, job);
    bool makes_orphan = job->type == DIO_JOB_CLOSE;
    pthread_mutex_lock(&store->lock);
    struct aftermath after = wind_up(store, job);
    dio_destination_job_done(store->core, job, dio_now_ns());
    struct dio_job *next =
        after.to_close.folder ? NULL : dio_destination_next_job(store->core, dio_now_ns());
    dio_store_act(store);
    pthread_mutex_unlock(&store->lock);
    if (makes_orphan)
        dio_background_wake(&store->housekeeper);
    clear_away(&after);
    return next;
}

void dio_store_run_job(void *store, struct dio_list *in_queue)
{
    for (struct dio_job *job = DIO_CONTAINER(in_queue, struct dio_job, in_queue); job;)
        job = carry_out(store, job);
}

/* Which slow step a file needs next, which of them start, and what follows from their results. */
#include "core/destination_private.h"
#include "core/name.h"

#include <errno.h>
#include <stdlib.h>

/* Queueing. */

/* A later extent overwrites an earlier one, so it waits for any that it touches. */
static bool overlaps_earlier(const struct dio_file *file, const struct dio_write *write)
{
    const struct dio_extent *later = &write->extent;
    dio_list_each (other, &file->writes, struct dio_write, in_file) {
        if (other == write)
            break;
        if (other->extent.offset < later->offset + later->length &&
            later->offset < other->extent.offset + other->extent.length)
            return true;
    }
    return false;
}

static void issue_writes(struct dio_destination *destination, struct dio_file *file)
{
    struct dio_write *write;
    while ((write = file->first_unissued) && file->writes_issued < DIO_WRITES_PER_FILE &&
           !overlaps_earlier(file, write)) {
        dio_list_move_to_end(&destination->queues[DIO_JOB_WRITE], &write->job.in_queue);
        file->writes_issued++;
        file->first_unissued = dio_list_next(&file->writes, write, struct dio_write, in_file);
    }
}

/* Those that are running come back when they are done. */
void dio_file_drop_writes(struct dio_destination *destination, struct dio_file *file)
{
    dio_list_each (write, &file->writes, struct dio_write, in_file) {
        if (write->is_running)
            continue;
        dio_list_remove(&write->job.in_queue);
        dio_list_move_to_end(&destination->spent, &write->in_file);
    }
    file->first_unissued = NULL;
}

/* A sync never waits for data that has yet to come, for the client may be waiting for its room. But
 * it does wait until it covers as much as is still being written. Once the stream is closed, its
 * seal is only a few writes away. */
static enum dio_job_type needed_while_writing(const struct dio_file *file)
{
    if (file->final_name)
        return dio_list_empty(&file->writes) ? DIO_JOB_SEAL : DIO_JOB_TYPES;
    uint64_t written = dio_file_written(file);
    bool is_due = written > file->durable && written - file->durable >= file->received - written;
    return is_due ? DIO_JOB_SYNC : DIO_JOB_TYPES;
}

/* DIO_JOB_TYPES for none. */
static enum dio_job_type needed_by(const struct dio_file *file)
{
    switch (file->stage) {
    case DIO_FILE_INVESTIGATING:
        return DIO_JOB_INVESTIGATE;
    case DIO_FILE_OPENING:
        return file->open.position > 0 ? DIO_JOB_TAKE_OVER : DIO_JOB_CREATE;
    case DIO_FILE_WRITING:
        return needed_while_writing(file);
    case DIO_FILE_SEALED:
        return DIO_JOB_PUBLISH;
    case DIO_FILE_DOOMED:
        return file->writes_running > 0 ? DIO_JOB_TYPES : DIO_JOB_REMOVE;
    case DIO_FILE_DETACHED:
        return file->writes_running > 0 ? DIO_JOB_TYPES : DIO_JOB_CLOSE;
    default:
        return DIO_JOB_TYPES;
    }
}

void dio_file_queue_jobs(struct dio_destination *destination, struct dio_file *file)
{
    if (file->stage == DIO_FILE_WRITING)
        issue_writes(destination, file);
    if (file->in_job)
        return;
    enum dio_job_type needed = needed_by(file);
    if (needed != file->job.type)
        dio_list_remove(&file->job.in_queue);
    file->job.type = needed;
    if (needed != DIO_JOB_TYPES)
        dio_list_enqueue(&destination->queues[needed], &file->job.in_queue);
}

/* Partial files that wait for their clients. */

static struct dio_file *first_orphan(const struct dio_destination *destination)
{
    return dio_list_first(&destination->orphans, struct dio_file, in_orphans);
}

uint64_t dio_destination_deadline_ns(const struct dio_destination *destination)
{
    const struct dio_file *orphan = first_orphan(destination);
    return orphan ? orphan->expires_ns : DIO_NEVER;
}

static void orphan(struct dio_destination *destination, struct dio_file *file, uint64_t now_ns)
{
    file->stage = DIO_FILE_ORPHANED;
    file->expires_ns = now_ns + file->open.keep_ns;
    struct dio_list *place = destination->orphans.prev;
    while (place != &destination->orphans &&
           DIO_CONTAINER(place, struct dio_file, in_orphans)->expires_ns > file->expires_ns)
        place = place->prev;
    dio_list_move_after(place, &file->in_orphans);
}

static void expire_orphans(struct dio_destination *destination, uint64_t now_ns)
{
    struct dio_file *file;
    while ((file = first_orphan(destination)) && file->expires_ns <= now_ns) {
        dio_list_remove(&file->in_orphans);
        file->stage = DIO_FILE_DOOMED;
        dio_file_disown(destination, file);
    }
}

/* Starting. */

static bool is_opening(const struct dio_job *job)
{
    return job->type > DIO_JOB_WRITE;
}

static struct dio_job *first_from(const struct dio_destination *destination, size_t type)
{
    struct dio_job *job = NULL;
    for (; type < DIO_JOB_TYPES && !job; type++)
        job = dio_list_first(&destination->queues[type], struct dio_job, in_queue);
    return job;
}

/* Large files can keep writes queued for minutes, so an eighth of the jobs may go to new files. */
static struct dio_job *first_queued(const struct dio_destination *destination)
{
    struct dio_job *job = first_from(destination, 0);
    if (!job || job->type != DIO_JOB_WRITE ||
        8 * (uint64_t)destination->openings_running >= destination->jobs_max)
        return job;
    struct dio_job *opening = first_from(destination, DIO_JOB_WRITE + 1);
    return opening ? opening : job;
}

bool dio_destination_is_idle(const struct dio_destination *destination)
{
    return destination->jobs_running == 0 && !first_queued(destination);
}

/* One of another length may be a file's ragged end, and would keep the rest from direct I/O. */
static struct dio_write *next_to_gather(const struct dio_file *file, const struct dio_write *write)
{
    struct dio_write *next = dio_list_next(&file->writes, write, struct dio_write, in_file);
    const struct dio_extent *extent = &write->extent;
    bool fits = next && !next->is_running && !dio_list_empty(&next->job.in_queue) &&
                next->extent.length == extent->length &&
                next->extent.offset == extent->offset + extent->length &&
                next->extent.address == extent->address + extent->length;
    return fits ? next : NULL;
}

static void start_writes(struct dio_file *file, struct dio_write *write)
{
    for (uint64_t size_bytes = 0; write; write = write->gathered) {
        dio_list_remove(&write->job.in_queue);
        write->is_running = true;
        file->writes_running++;
        size_bytes += write->extent.length;
        if (size_bytes + write->extent.length <= DIO_GATHERED_MAX_BYTES)
            write->gathered = next_to_gather(file, write);
    }
}

static void start(struct dio_job *job)
{
    struct dio_file *file = job->file;
    if (job->type == DIO_JOB_WRITE) {
        start_writes(file, DIO_CONTAINER(job, struct dio_write, job));
        return;
    }
    file->in_job = true;
    file->syncing = dio_file_written(file);
    if (job->type == DIO_JOB_SEAL)
        file->stage = DIO_FILE_SEALING;
}

struct dio_job *dio_destination_next_job(struct dio_destination *destination, uint64_t now_ns)
{
    expire_orphans(destination, now_ns);
    struct dio_job *job = first_queued(destination);
    if (!job || destination->jobs_running >= destination->jobs_max)
        return NULL;
    dio_list_remove(&job->in_queue);
    destination->jobs_running++;
    destination->openings_running += is_opening(job);
    job->error = 0;
    job->reason = NULL;
    start(job);
    return job;
}

bool dio_file_is_one_write(const struct dio_file *file)
{
    const struct dio_write *first = dio_list_first(&file->writes, struct dio_write, in_file);
    return file->final_name && first && first->extent.length == file->commit.position;
}

bool dio_job_leaves_file_at_rest(const struct dio_job *job)
{
    const struct dio_file *file = job->file;
    bool is_synced = job->type == DIO_JOB_CREATE || job->type == DIO_JOB_SYNC;
    return is_synced && file->received == file->syncing && !file->final_name;
}

/* Results. */

static const char *failure_of(const struct dio_job *job)
{
    static const char *const steps[DIO_JOB_TYPES] = {
        [DIO_JOB_PUBLISH] = DIO_CANNOT_NAME,
        [DIO_JOB_SEAL] = "cannot sync",
        [DIO_JOB_SYNC] = "cannot sync",
        [DIO_JOB_WRITE] = "cannot write",
        [DIO_JOB_INVESTIGATE] = "cannot consult the commit records",
        [DIO_JOB_TAKE_OVER] = "cannot take over the partial file",
        [DIO_JOB_CREATE] = "cannot create the file",
    };
    if (job->type == DIO_JOB_TAKE_OVER && job->error == -ENOENT)
        return "the partial file with the acknowledged blocks is gone";
    return job->reason ? job->reason : steps[job->type];
}

static void conclude(struct dio_file *file)
{
    file->stage = DIO_FILE_DONE;
    file->reply = DIO_RESULT;
}

int dio_file_adopt(struct dio_file *file, uint32_t epoch, const char *final_name)
{
    char *name = dio_text_copy(final_name);
    if (!name)
        return -ENOMEM;
    free(file->final_name);
    file->final_name = name;
    file->partial_epoch = epoch;
    file->is_adopted = true;
    return 0;
}

static void after_inquiry(struct dio_destination *destination, struct dio_file *file)
{
    if (file->is_adopted) {
        file->stage = DIO_FILE_SEALED;
        dio_file_drop_writes(destination, file);
    } else if (file->is_aborted) {
        dio_file_doom(destination, file, DIO_ERROR_ABORTED, "aborted");
    } else {
        dio_file_start_writing(destination, file);
    }
}

static void advance(struct dio_destination *destination, struct dio_job *job)
{
    struct dio_file *file = job->file;
    switch (job->type) {
    case DIO_JOB_INVESTIGATE:
        after_inquiry(destination, file);
        break;
    case DIO_JOB_CREATE:
    case DIO_JOB_TAKE_OVER:
        file->stage = DIO_FILE_WRITING;
        if (!file->final_name) /* the server holds most blocks back until it hears */
            file->reply = DIO_ACK;
        break;
    case DIO_JOB_SYNC:
        file->durable = file->syncing;
        file->reply = DIO_ACK;
        break;
    case DIO_JOB_SEAL:
        file->stage = DIO_FILE_SEALED;
        break;
    case DIO_JOB_PUBLISH:
        conclude(file);
        break;
    default:
        break;
    }
}

static void take_result(struct dio_destination *destination, struct dio_job *job, uint64_t now_ns)
{
    struct dio_file *file = job->file;
    if (job->type == DIO_JOB_REMOVE)
        conclude(file);
    else if (job->type == DIO_JOB_CLOSE)
        orphan(destination, file, now_ns);
    else if (!dio_file_is_live(file))
        return;
    else if (job->error == DIO_ERROR_FENCED || job->error == DIO_ERROR_DAMAGED)
        dio_file_detach(destination, file, job->error);
    else if (job->error)
        dio_file_doom(destination, file, job->error, failure_of(job));
    else
        advance(destination, job);
}

static void end_writes(struct dio_destination *destination, struct dio_file *file,
                       struct dio_write *write)
{
    for (; write; write = write->gathered) {
        file->writes_running--;
        file->writes_issued--;
        dio_list_move_to_end(&destination->spent, &write->in_file);
    }
}

void dio_destination_job_done(struct dio_destination *destination, struct dio_job *job,
                              uint64_t now_ns)
{
    struct dio_file *file = job->file;
    destination->jobs_running--;
    destination->openings_running -= is_opening(job);
    if (job->type == DIO_JOB_WRITE)
        end_writes(destination, file, DIO_CONTAINER(job, struct dio_write, job));
    else
        file->in_job = false;
    take_result(destination, job, now_ns);
    dio_file_review(destination, file);
}

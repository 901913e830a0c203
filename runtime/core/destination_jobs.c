/* The slow steps, taken for many files at once: sync, log, rename, and clearing up. */
#include "core/destination_private.h"

static struct dio_file *first_orphan(const struct dio_destination *destination)
{
    return dio_list_first(&destination->orphans, struct dio_file, in_queue);
}

uint64_t dio_destination_deadline_ns(const struct dio_destination *destination)
{
    const struct dio_file *orphan = first_orphan(destination);
    return orphan && !destination->job_running ? orphan->expires_ns : DIO_NEVER;
}

static void orphan(struct dio_destination *destination, struct dio_file *file, uint64_t now_ns)
{
    file->stage = DIO_FILE_ORPHANED;
    file->expires_ns = now_ns + file->open.keep_ns;
    struct dio_list *place = destination->orphans.prev;
    while (place != &destination->orphans &&
           DIO_CONTAINER(place, struct dio_file, in_queue)->expires_ns > file->expires_ns)
        place = place->prev;
    dio_list_move_after(place, &file->in_queue);
}

static void expire_orphans(struct dio_destination *destination, uint64_t now_ns)
{
    struct dio_file *file;
    while ((file = first_orphan(destination)) && file->expires_ns <= now_ns) {
        dio_file_enter(destination, file, DIO_FILE_DOOMED);
        dio_file_disown(destination, file);
    }
}

static void take_into_job(struct dio_destination *destination, struct dio_file *file)
{
    dio_list_remove(&file->in_queue);
    dio_list_move_to_end(&destination->job_files, &file->in_job);
    file->job_error = 0;
    if (destination->job_type == DIO_JOB_SYNC) {
        file->syncing = file->written;
        file->sealing = file->stage == DIO_FILE_COMMITTING;
        dio_file_set_dirty(destination, file, false);
    }
}

/* Job types take turns, and each takes every file that waits. So a sync starts as soon as there is
 * data and none is running, never waits for more, and covers whatever came during the last one. */
bool dio_destination_next_job(struct dio_destination *destination, struct dio_job *job,
                              uint64_t now_ns)
{
    if (destination->job_running)
        return false;
    expire_orphans(destination, now_ns);
    for (size_t tried = 0; tried < DIO_JOB_TYPES && !destination->job_running; tried++) {
        destination->job_type = (destination->job_type + 1) % DIO_JOB_TYPES;
        dio_list_each (file, &destination->queues[destination->job_type], struct dio_file, in_queue)
            take_into_job(destination, file);
        destination->job_running = !dio_list_empty(&destination->job_files);
    }
    *job = (struct dio_job){destination->job_type, &destination->job_files};
    return destination->job_running;
}

static void conclude(struct dio_file *file)
{
    file->stage = DIO_FILE_DONE;
    file->reply = DIO_RESULT;
}

static void after_sync(struct dio_destination *destination, struct dio_file *file)
{
    if (!dio_file_is_live(file))
        return;
    if (file->job_error) {
        dio_file_doom(destination, file, file->job_error, "cannot sync");
        return;
    }
    file->durable = file->syncing;
    if (file->sealing)
        dio_file_enter(destination, file, DIO_FILE_SYNCED);
    if (file->durable > 0)
        file->reply = DIO_ACK;
}

static void after_log(struct dio_destination *destination, struct dio_file *file)
{
    if (file->job_error == DIO_ERROR_FENCED)
        dio_file_detach(destination, file, DIO_ERROR_FENCED);
    else if (file->job_error)
        dio_file_doom(destination, file, file->job_error, "cannot write the commit log");
    else
        dio_file_enter(destination, file, DIO_FILE_LOGGED);
}

static void after_job(struct dio_destination *destination, struct dio_file *file, uint64_t now_ns)
{
    switch (destination->job_type) {
    case DIO_JOB_SYNC:
        after_sync(destination, file);
        break;
    case DIO_JOB_LOG:
        after_log(destination, file);
        break;
    case DIO_JOB_RENAME:
        if (file->job_error)
            dio_file_doom(destination, file, file->job_error, "cannot give the file its name");
        else
            conclude(file);
        break;
    case DIO_JOB_CLOSE:
        orphan(destination, file, now_ns);
        break;
    case DIO_JOB_REMOVE:
        conclude(file);
        break;
    }
}

void dio_destination_job_done(struct dio_destination *destination, uint64_t now_ns)
{
    dio_list_each (file, &destination->job_files, struct dio_file, in_job) {
        dio_list_remove(&file->in_job);
        after_job(destination, file, now_ns);
        dio_file_review(destination, file);
    }
    destination->job_running = false;
}

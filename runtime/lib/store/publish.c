#include "store/publish.h"

#include "base/checksum.h"
#include "base/system.h"
#include "core/name.h"
#include "store/metadata.h"
#include "store/path.h"
#include "store/semaphore.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAME_SEMAPHORES 64

static int seal(struct dio_directory *directory, struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    struct dio_file_status status = {0};
    int error = dio_file_status(partial->fd, "", &status);
    bool resizes = status.size_bytes != file->commit.size_bytes;
    if (!error && resizes && ftruncate(partial->fd, (off_t)file->commit.size_bytes) != 0)
        error = -errno;
    error = error ? error : dio_metadata_set_times(partial->fd, &file->open.metadata);
    if (!error && (resizes || file->open.metadata.has_times))
        error = dio_file_status(partial->fd, "", &status);
    if (error)
        return error;
    partial->inode = status.inode;
    partial->birth_ns = status.birth_ns;
    pthread_mutex_lock(&directory->reading_back);
    error = dio_chunks_finish(&partial->chunks, partial->fd, file->commit.size_bytes,
                              &directory->progress);
    pthread_mutex_unlock(&directory->reading_back);
    return error;
}

static int sync_data(struct dio_directory *directory, struct dio_file *file)
{
    const struct dio_partial *partial = file->storage;
    int error = dio_partial_reopen(directory, file);
    struct dio_permit permit = dio_permit_take(&directory->targets, partial->target);
    if (!error && file->sealing)
        error = seal(directory, file);
    if (!error && fdatasync(partial->fd) != 0)
        error = -errno;
    if (!error && !partial->entry_synced)
        error = dio_targets_sync_entries(&directory->targets, partial->target);
    dio_permit_end(&directory->targets, permit);
    /* The next blocks then get these pages, still warm, instead of pushing all else out of memory.
     */
    if (!error && !directory->keeps_cache && !partial->tag &&
        (file->sealing || !partial->in_pieces))
        posix_fadvise(partial->fd, 0, 0, POSIX_FADV_DONTNEED);
    directory->progress++;
    return error;
}

static void sync_in_pool(void *directory, struct dio_list *task)
{
    struct dio_file *file = DIO_CONTAINER(task, struct dio_partial, in_pool)->file;
    file->job_error = sync_data(directory, file);
}

/* A disk makes one flush do for all the syncs that wait on it, and a parallel file system answers
 * each in a round trip of its own. So syncing files side by side costs little more than one. */
static void sync_side_by_side(struct dio_directory *directory, struct dio_list *files)
{
    if (!directory->sync_pool && files->next != files->prev)
        directory->sync_pool =
            dio_thread_pool_create("sync", DIO_POOL_THREADS_MAX - 1, sync_in_pool, directory);
    dio_list_each (file, files, struct dio_file, in_job) {
        struct dio_partial *partial = file->storage;
        partial->file = file;
        dio_list_init(&partial->in_pool);
        if (directory->sync_pool && &file->in_job != files->prev)
            dio_thread_pool_submit(directory->sync_pool, &partial->in_pool);
        else /* the last one, or all where no thread can be had */
            sync_in_pool(directory, &partial->in_pool);
    }
    if (directory->sync_pool)
        dio_thread_pool_wait(directory->sync_pool);
}

static void sync_files(struct dio_directory *directory, struct dio_list *files)
{
    sync_side_by_side(directory, files);
    struct dio_synced_directories synced = {0};
    dio_list_each (file, files, struct dio_file, in_job) {
        struct dio_partial *partial = file->storage;
        if (file->job_error || partial->entry_synced)
            continue;
        file->job_error = dio_path_sync_parent(directory->root, file->name, true, &synced);
        partial->entry_synced = true;
        directory->progress++;
    }
}

static void log_files(struct dio_directory *directory, struct dio_list *files)
{
    struct dio_record_batch batch = {0};
    dio_list_each (file, files, struct dio_file, in_job) {
        const struct dio_partial *partial = file->storage;
        dio_record_add(&batch, (struct dio_record){
                                   .type = DIO_RECORD_SEALED,
                                   .stream = file->id,
                                   .name = file->final_name,
                                   .commit = file->commit,
                                   .inode = partial->inode,
                                   .birth_ns = partial->birth_ns,
                                   .chunk_bytes = partial->chunks.chunk_bytes,
                                   .chunk_count = partial->chunks.count,
                                   .checksums = partial->chunks.checksums,
                                   .is_private = file->open.metadata.has_mode,
                               });
    }
    int error = dio_commit_log_append(&directory->log, &batch, true);
    free(batch.bytes);
    dio_list_each (file, files, struct dio_file, in_job)
        file->job_error = error ? error : dio_fence_check(&directory->log, file->id);
}

struct inquiry {
    int root, parent;
    bool logged;
    bool partial_exists; /* of `epoch` */
    bool renamed;
    uint32_t epoch;
    char name[DIO_NAME_MAX_BYTES + 1];
};

static bool has_final_name(int root, const struct dio_record *sealed)
{
    struct dio_file_status status;
    return dio_path_status(root, sealed->name, &status) == 0 && status.inode == sealed->inode &&
           status.size_bytes == sealed->commit.size_bytes;
}

/* A missing partial file proves nothing, for it may have been swept away. A rename is believed
 * only on its record, or on finding the very file under its name. */
static void weigh(void *argument, const struct dio_record *record)
{
    struct inquiry *inquiry = argument;
    inquiry->renamed |= record->type == DIO_RECORD_RENAMED;
    if (record->type != DIO_RECORD_SEALED || !dio_name_is_normal(record->name))
        return;
    bool exists = faccessat(inquiry->parent, dio_partial_name(record->stream).text, F_OK, 0) == 0;
    inquiry->renamed |= !exists && has_final_name(inquiry->root, record);
    bool better = exists && (!inquiry->partial_exists || record->stream.epoch > inquiry->epoch);
    if (inquiry->logged && !better)
        return;
    inquiry->logged = true;
    inquiry->partial_exists = exists;
    inquiry->epoch = record->stream.epoch;
    snprintf(inquiry->name, sizeof inquiry->name, "%s", record->name);
}

static int inquire(const struct dio_directory *directory, const struct dio_file *file,
                   struct inquiry *inquiry)
{
    *inquiry = (struct inquiry){.root = directory->root};
    inquiry->parent = dio_path_open_parent(directory->root, file->name, false);
    int error =
        dio_commit_log_search(&directory->log, file->id,
                              dio_max(file->open.lookback_ns, file->open.keep_ns), weigh, inquiry);
    dio_close(&inquiry->parent);
    return error;
}

int dio_publish_investigate(struct dio_directory *directory, struct dio_task *task,
                            char name[DIO_NAME_MAX_BYTES + 1])
{
    struct inquiry inquiry;
    int error = dio_fence_raise(&directory->log, task->file->id);
    error = error ? error : dio_fence_check(&directory->log, task->file->id);
    error = error ? error : inquire(directory, task->file, &inquiry);
    if (!error && inquiry.logged) {
        snprintf(name, DIO_NAME_MAX_BYTES + 1, "%s", inquiry.name);
        task->logged_name = name;
        task->logged_epoch = inquiry.epoch;
    }
    directory->progress += !error;
    return error;
}

static void remove_partials(const struct dio_directory *directory, int parent,
                            const struct dio_file *file, bool keep_chosen)
{
    for (uint32_t epoch = 0; epoch <= file->id.epoch; epoch++) {
        if (!keep_chosen || epoch != file->partial_epoch)
            dio_trash_remove(&directory->trash, parent,
                             dio_partial_name(dio_in_epoch(file->id, epoch)).text);
    }
}

/* A link that leads nowhere must not replace a good file. Daemons take turns at a name, or one
 * could replace a link that came after the one it has condemned. */
static int rename_link(struct dio_directory *directory, int from, const char *chosen, int to,
                       const struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    const char *name = file->final_name;
    int error = dio_path_status_in(directory->root, from, chosen, &(struct dio_file_status){0});
    if (error)
        return error;
    int slot = dio_semaphore_acquire(directory->targets.semaphores,
                                     dio_checksum(name, strlen(name)) % NAME_SEMAPHORES, 1,
                                     &directory->progress);
    char *replaced = dio_trash_condemn(&directory->trash, to, dio_path_last_part(name));
    error = renameat(from, chosen, to, dio_path_last_part(name)) == 0 ? 0 : -errno;
    dio_semaphore_release(slot);
    if (error)
        free(replaced);
    else
        partial->replaced = replaced;
    return error;
}

static int rename_chosen(struct dio_directory *directory, int from, const struct dio_file *file)
{
    struct dio_partial_name chosen = dio_partial_name(dio_in_epoch(file->id, file->partial_epoch));
    int to = dio_path_open_parent(directory->root, file->final_name, true);
    int error = to < 0 ? to : 0;
    if (!error && (directory->has_links || file->partial_epoch != file->id.epoch))
        error = rename_link(directory, from, chosen.text, to, file);
    else if (!error && renameat(from, chosen.text, to, dio_path_last_part(file->final_name)) != 0)
        error = -errno;
    dio_close(&to);
    return error;
}

/* Not sooner, for until it is logged a later epoch may have to write to it. If it cannot be opened,
 * an earlier attempt has got at least this far. */
static int set_final_mode(int root, int parent, const char *chosen, const struct dio_file *file)
{
    if (!file->open.metadata.has_mode)
        return 0;
    int fd = dio_path_open_file(root, parent, chosen, O_RDONLY);
    int error = fd >= 0 ? dio_metadata_set_mode(fd, &file->open.metadata) : fd;
    dio_close(&fd);
    return error == -EACCES || error == -ENOENT ? 0 : error;
}

/* Rival copies go first. Once the client has its answer it may commit a newer version, and then
 * nothing must be left that a sleeper could rename over it. */
static int publish_from(struct dio_directory *directory, int from, const struct dio_file *file)
{
    remove_partials(directory, from, file, true);
    struct dio_partial_name chosen = dio_partial_name(dio_in_epoch(file->id, file->partial_epoch));
    int error = set_final_mode(directory->root, from, chosen.text, file), attempts = 0;
    if (error)
        return error;
    do
        error = rename_chosen(directory, from, file);
    while (error == -ENOENT && faccessat(from, chosen.text, F_OK, 0) == 0 &&
           ++attempts < DIO_MAKE_ATTEMPTS_MAX);
    return error;
}

static int rename_file(struct dio_directory *directory, const struct dio_file *file)
{
    int from = dio_path_open_parent(directory->root, file->name, false);
    int error = from < 0 ? from : publish_from(directory, from, file);
    dio_close(&from);
    struct inquiry inquiry;
    if (error == -ENOENT && inquire(directory, file, &inquiry) == 0 && inquiry.renamed)
        return 0;
    return error;
}

static void let_go(struct dio_directory *directory, struct dio_file *file, bool partial_is_gone)
{
    struct dio_partial *partial = file->storage;
    dio_partial_close(directory, file);
    dio_chunks_free(&partial->chunks);
    if (partial_is_gone) {
        dio_journal_release(&directory->journal, partial->journal_page);
        partial->journal_page = NULL;
    }
}

/* --keep may have removed the directory already, or somebody moved it. The replaced file's bytes go
 * only now, when no power cut can give them their name back. */
static int make_name_durable(struct dio_directory *directory, const struct dio_file *file,
                             struct dio_synced_directories *synced)
{
    struct dio_partial *partial = file->storage;
    bool moved = strcmp(file->name, file->final_name) != 0;
    int error = dio_path_sync_parent(directory->root, file->final_name, moved, synced);
    if (error == -ENOENT)
        error = syncfs(directory->root) == 0 ? 0 : -errno;
    if (!error)
        dio_trash_collect(&directory->trash, partial->replaced);
    free(partial->replaced);
    partial->replaced = NULL;
    return error;
}

static void rename_files(struct dio_directory *directory, struct dio_list *files)
{
    struct dio_record_batch batch = {0};
    dio_list_each (file, files, struct dio_file, in_job) {
        file->job_error = rename_file(directory, file);
        if (file->job_error)
            continue;
        batch.size = 0;
        dio_record_add(&batch, (struct dio_record){DIO_RECORD_RENAMED,
                                                   dio_in_epoch(file->id, file->partial_epoch)});
        /* If this is lost, the file under its name is proof enough. */
        dio_commit_log_append(&directory->log, &batch, false);
        directory->progress++;
    }
    free(batch.bytes);

    struct dio_synced_directories synced = {0};
    dio_list_each (file, files, struct dio_file, in_job) {
        if (!file->job_error)
            file->job_error = make_name_durable(directory, file, &synced);
        let_go(directory, file, !file->job_error);
    }
}

static void remove_files(struct dio_directory *directory, struct dio_list *files)
{
    dio_list_each (file, files, struct dio_file, in_job) {
        int parent = dio_path_open_parent(directory->root, file->name, false);
        if (parent >= 0)
            remove_partials(directory, parent, file, false);
        dio_close(&parent);
        let_go(directory, file, true);
    }
}

void dio_publish_run_job(struct dio_directory *directory, const struct dio_job *job)
{
    switch (job->type) {
    case DIO_JOB_SYNC:
        sync_files(directory, job->files);
        break;
    case DIO_JOB_LOG:
        log_files(directory, job->files);
        break;
    case DIO_JOB_RENAME:
        rename_files(directory, job->files);
        break;
    case DIO_JOB_REMOVE:
        remove_files(directory, job->files);
        break;
    case DIO_JOB_CLOSE:
        dio_list_each (file, job->files, struct dio_file, in_job)
            let_go(directory, file, false);
        break;
    }
}

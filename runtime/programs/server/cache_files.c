/* The files that the cache holds. Each is synced a moment after its last change has landed. No
 * change waits for that, as none would without dartio, but the run's verdict does. */
#include "server/cache_private.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SYNC_DELAY_NS DIO_SECOND_NS
#define ROOMY_BYTES (256 * DIO_KIB)

struct held_file *file_find(struct cache *cache, struct dio_key key)
{
    struct dio_table_entry *entry = dio_table_find(&cache->files_by_key, dio_table_key(key));
    return entry ? DIO_CONTAINER(entry, struct held_file, by_key) : NULL;
}

/* Reading is tried first, for a file cannot be executed while it is open for writing. */
int file_sync(const struct held_file *file)
{
    struct dio_descriptor_path path = dio_descriptor_path(file->path_fd);
    int fd = open(path.text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        fd = open(path.text, O_WRONLY | O_CLOEXEC);
    int error = fd < 0 || fsync(fd) != 0 ? -errno : 0;
    dio_close(&fd);
    return error;
}

static bool is_removed(const struct held_file *file)
{
    struct statx status;
    return statx(file->path_fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_NLINK, &status) ==
               0 &&
           status.stx_nlink == 0;
}

/* A removed file keeps its space while it is held, and the program may count on having it. */
static void let_go_of_removed(struct cache *cache, uint64_t min_bytes)
{
    dio_list_each (file, &cache->unsynced, struct held_file, sync.in_queue) {
        if (file->landed_bytes < min_bytes || !is_removed(file))
            continue;
        dio_list_remove(&file->sync.in_queue);
        file->users++;
        file->is_dirty = false;
        file_let_go(cache, file);
    }
}

static void resume_unless_syncing(struct cache *cache)
{
    if (cache->syncs > 0 || dio_list_empty(&cache->paused))
        return;
    let_go_of_removed(cache, 0);
    dio_list_each (task, &cache->paused, struct task, in_queue) {
        dio_list_remove(&task->in_queue);
        cache_submit(cache, task);
    }
}

/* The program may since have removed the file, or closed it to everyone. */
static void perform_sync(struct cache *cache, struct task *task)
{
    (void)cache;
    const struct held_file *file = DIO_CONTAINER(task, struct held_file, sync);
    int error = is_removed(file) ? 0 : file_sync(file);
    task->error = error == -ENOENT || error == -ESTALE || error == -EACCES ? 0 : error;
    if (task->error)
        log_loss(file->path_fd, "", task->error);
}

static void finish_sync(struct cache *cache, struct task *task)
{
    struct held_file *file = DIO_CONTAINER(task, struct held_file, sync);
    file->is_syncing = false;
    if (task->error) {
        struct dio_key key = dio_key_of_entry(&file->by_key);
        file_count_failure(cache, file);
        cache_tell_sequencer(cache, (struct dio_cache_message){DIO_CACHE_LATE_ERROR,
                                                               .error = (uint16_t)-task->error,
                                                               .request.file = key});
    }
    file_let_go(cache, file);
    cache->syncs--;
    resume_unless_syncing(cache);
}

static struct held_file *add_file(struct cache *cache, struct dio_key key, int path_fd)
{
    struct held_file *file = dio_must_allocate(sizeof *file);
    *file = (struct held_file){
        .path_fd = path_fd, .sync = {.perform = perform_sync, finish_sync}, .fd = -1};
    dio_list_init(&file->sync.in_queue);
    pthread_mutex_init(&file->lock, NULL);
    dio_table_insert(&cache->files_by_key, &file->by_key, dio_table_key(key));
    cache->descriptors += 2;
    return file;
}

struct held_file *file_hold(struct cache *cache, struct dio_key key, int *path_fd)
{
    struct held_file *file = file_find(cache, key);
    if (!file && (*path_fd < 0 || !dio_is_key(key)))
        return NULL;
    if (!file) {
        file = add_file(cache, key, *path_fd);
        *path_fd = -1;
    }
    if (!file->is_syncing)
        dio_list_remove(&file->sync.in_queue);
    file->users++;
    return file;
}

/* NFS has synced it at each close, and could not remove its directory while it is held. */
void file_let_go(struct cache *cache, struct held_file *file)
{
    if (--file->users > 0)
        return;
    if (file->is_dirty && !cache->is_on_nfs) {
        file->sync_at_ns = dio_now_ns() + SYNC_DELAY_NS;
        dio_list_move_to_end(&cache->unsynced, &file->sync.in_queue);
        return;
    }
    dio_table_remove(&cache->files_by_key, &file->by_key);
    cache->descriptors -= 2;
    dio_close(&file->path_fd);
    pthread_mutex_destroy(&file->lock);
    free(file);
}

struct stamping {
    struct task task;
    struct held_file *file; /* or NULL, if it is no longer held */
    uint64_t caller, time_ns;
};

static void perform_stamping(struct cache *cache, struct task *task)
{
    (void)cache;
    const struct stamping *stamping = DIO_CONTAINER(task, struct stamping, task);
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, dio_timespec(stamping->time_ns)};
    if (stamping->file)
        utimensat(AT_FDCWD, dio_descriptor_path(stamping->file->path_fd).text, times, 0);
}

static void finish_stamping(struct cache *cache, struct task *task)
{
    struct stamping *stamping = DIO_CONTAINER(task, struct stamping, task);
    cache_tell_sequencer(cache,
                         (struct dio_cache_message){DIO_CACHE_LANDED, .caller = stamping->caller});
    if (stamping->file)
        file_let_go(cache, stamping->file);
    free(stamping);
}

void file_stamp(struct cache *cache, const struct dio_cache_message *order)
{
    struct stamping *stamping = dio_must_allocate(sizeof *stamping);
    *stamping = (struct stamping){{.perform = perform_stamping, finish_stamping},
                                  file_hold(cache, order->request.file, &(int){-1}),
                                  order->caller,
                                  order->request.time_ns};
    dio_list_init(&stamping->task.in_queue);
    cache_submit(cache, &stamping->task);
}

void file_count_failure(struct cache *cache, struct held_file *file)
{
    cache->files_failed += !file || !file->is_damaged;
    if (file)
        file->is_damaged = true;
}

void files_make_room(struct cache *cache, uint64_t size_bytes)
{
    if ((cache->unchecked_bytes += size_bytes) < ROOMY_BYTES)
        return;
    cache->unchecked_bytes = 0;
    let_go_of_removed(cache, ROOMY_BYTES);
}

/* Submits the task when no removed file is held any more. A sync holds its file to the end. */
void files_resume_with_room(struct cache *cache, struct task *task)
{
    dio_list_move_to_end(&cache->paused, &task->in_queue);
    resume_unless_syncing(cache);
}

uint64_t files_sync_due(struct cache *cache)
{
    if (!dio_list_empty(&cache->paused))
        return DIO_NEVER;
    bool is_urgent = cache->is_over || cache->descriptors > cache->descriptors_max / 2;
    dio_list_each (file, &cache->unsynced, struct held_file, sync.in_queue) {
        if (!is_urgent && file->sync_at_ns > dio_now_ns())
            return file->sync_at_ns;
        dio_list_remove(&file->sync.in_queue);
        file->users++;
        file->is_dirty = false;
        file->is_syncing = true;
        cache->syncs++;
        cache_submit(cache, &file->sync);
    }
    return DIO_NEVER;
}

static void perform_removal(struct cache *cache, struct task *task)
{
    (void)cache;
    const struct hidden_file *hidden = DIO_CONTAINER(task, struct hidden_file, removal);
    unlinkat(hidden->directory, hidden->name, 0);
}

static void finish_removal(struct cache *cache, struct task *task)
{
    (void)cache;
    hidden_file_forget(&(struct hidden_file *){DIO_CONTAINER(task, struct hidden_file, removal)});
}

struct hidden_file *hidden_file_note(struct dio_cache_packet *packet)
{
    struct hidden_file *hidden = dio_must_allocate(sizeof *hidden);
    *hidden = (struct hidden_file){{.perform = perform_removal, finish_removal},
                                   packet->descriptors[DIO_THE_DIRECTORY]};
    dio_list_init(&hidden->removal.in_queue);
    memcpy(hidden->name, packet->name, sizeof hidden->name);
    packet->descriptors[DIO_THE_DIRECTORY] = -1;
    return hidden;
}

void hidden_file_forget(struct hidden_file **hidden)
{
    if (*hidden)
        dio_close(&(*hidden)->directory);
    free(*hidden);
    *hidden = NULL;
}

void hidden_file_remove(struct cache *cache, struct hidden_file **hidden)
{
    if (*hidden)
        cache_submit(cache, &(*hidden)->removal);
    *hidden = NULL;
}

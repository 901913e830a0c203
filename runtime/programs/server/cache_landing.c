/* The calls that land a change. They run on workers. */
#include "server/cache_private.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define PACED_PIECE_BYTES (256 * DIO_KIB)

void log_loss(int fd, const char *name, int error)
{
    char path[PATH_MAX] = "";
    (void)!readlink(dio_descriptor_path(fd).text, path, sizeof path - 1);
    dio_log("%s%s%s was not saved: %s", path, name[0] ? "/" : "", name, dio_strerror(error));
}

static void await_uplink(struct cache *cache, uint64_t size_bytes)
{
    uint64_t time_ns = size_bytes * DIO_SECOND_NS / cache->options->uplink_bytes_per_s;
    uint64_t free_ns = cache->uplink_free_ns, end_ns;
    do
        end_ns = dio_max(free_ns, dio_now_ns()) + time_ns;
    while (!atomic_compare_exchange_weak(&cache->uplink_free_ns, &free_ns, end_ns));
    dio_sleep_until(end_ns);
}

/* Returns how many parts are left. */
static int skip(struct iovec **parts, int count, size_t size_bytes)
{
    for (; count > 0 && size_bytes >= (*parts)->iov_len; count--)
        size_bytes -= (*parts)++->iov_len;
    if (count > 0)
        **parts = (struct iovec){(uint8_t *)(*parts)->iov_base + size_bytes,
                                 (*parts)->iov_len - size_bytes};
    return count;
}

/* An append goes to the end wherever that is, so it spares what others have appended meanwhile. */
static int write_parts(struct cache *cache, int fd, struct landing *landing,
                       const struct pending_change *first, struct iovec *parts, int count)
{
    bool is_paced = cache->options->uplink_bytes_per_s > 0;
    int flags = first->kind == DIO_APPEND ? RWF_APPEND : 0;
    for (count = skip(&parts, count, landing->written_bytes); count > 0;) {
        struct iovec piece = {parts->iov_base, dio_min(parts->iov_len, PACED_PIECE_BYTES)};
        if (is_paced)
            await_uplink(cache, piece.iov_len);
        ssize_t written = pwritev2(fd, is_paced ? &piece : parts, is_paced ? 1 : count,
                                   (off_t)(first->offset + landing->written_bytes), flags);
        if (written < 0)
            return -errno;
        landing->written_bytes += (size_t)written;
        count = skip(&parts, count, (size_t)written);
    }
    return 0;
}

static int apply_to_contents(struct cache *cache, int fd, struct landing *landing,
                             const struct pending_change *first)
{
    if (first->kind == DIO_TRUNCATE)
        return ftruncate(fd, (off_t)first->offset) == 0 ? 0 : -errno;
    struct iovec parts[DIO_LANDING_CHANGES_MAX];
    int count = 0;
    dio_list_each (change, &landing->changes, struct pending_change, in_caller) {
        struct iovec *last = count > 0 ? &parts[count - 1] : NULL;
        if (last && (uint8_t *)last->iov_base + last->iov_len == change->payload)
            last->iov_len += change->size_bytes;
        else
            parts[count++] = (struct iovec){change->payload, change->size_bytes};
    }
    return write_parts(cache, fd, landing, first, parts, count);
}

/* Another process may have made it read-only since the write returned. The program's descriptor
 * would still have served, so the owner's right is borrowed for a moment, as NFS servers do. */
static int open_for_writing(const struct held_file *file)
{
    struct dio_descriptor_path path = dio_descriptor_path(file->path_fd);
    struct stat status;
    int fd = open(path.text, O_WRONLY | O_CLOEXEC);
    if (fd >= 0 || errno != EACCES || fstat(file->path_fd, &status) != 0 ||
        chmod(path.text, status.st_mode | S_IWUSR) != 0)
        return fd;
    fd = open(path.text, O_WRONLY | O_CLOEXEC);
    chmod(path.text, status.st_mode);
    return fd;
}

/* Returns the descriptor that the workers share. It is the server's own, so that the program's
 * locks end at its close. */
static int begin_writing(struct held_file *file, bool needs_descriptor)
{
    pthread_mutex_lock(&file->lock);
    file->writers++;
    if (file->fd < 0 && needs_descriptor)
        file->fd = open_for_writing(file);
    int fd = file->fd < 0 ? -errno : file->fd;
    pthread_mutex_unlock(&file->lock);
    return fd;
}

/* The file gets the time of the program's call; only its owner may do that. NFS shows a write to
 * other nodes, and reports its failure, only at a close. */
static int end_writing(const struct cache *cache, struct held_file *file,
                       const struct landing *landing)
{
    int error = 0;
    pthread_mutex_lock(&file->lock);
    dio_list_each (change, &landing->changes, struct pending_change, in_caller) {
        file->modified_ns = dio_max(file->modified_ns, change->time_ns);
        file->unlanded--;
    }
    bool is_last = --file->writers == 0, closes = is_last && file->unlanded == 0;
    if (file->fd >= 0 && is_last && (closes || !landing->is_followed))
        futimens(file->fd,
                 (struct timespec[]){{.tv_nsec = UTIME_OMIT}, dio_timespec(file->modified_ns)});
    if (file->fd >= 0 && (closes || cache->is_on_nfs))
        error = close(closes ? file->fd : fcntl(file->fd, F_DUPFD_CLOEXEC, 0)) == 0 ? 0 : -errno;
    if (closes)
        file->fd = -1;
    pthread_mutex_unlock(&file->lock);
    return error;
}

/* The space that is lacking may be that of removed files which the cache still holds. */
static int change_contents(struct cache *cache, struct landing *landing,
                           const struct pending_change *first)
{
    int fd =
        landing->has_paused ? first->file->fd : begin_writing(first->file, !landing->is_dropped);
    int error = 0;
    if (!landing->is_dropped)
        error = fd < 0 ? fd : apply_to_contents(cache, fd, landing, first);
    if (fd >= 0 && (error == -ENOSPC || error == -EDQUOT) && !landing->has_paused) {
        landing->has_paused = true;
        return LANDING_PAUSED;
    }
    int late_error = end_writing(cache, first->file, landing);
    return error ? error : late_error;
}

/* A file that something outside the job has made under that name is not replaced, where the file
 * system can tell. */
static int create(const struct pending_change *change)
{
    int result = renameat2(change->directory, change->name, change->directory, change->new_name,
                           RENAME_NOREPLACE);
    if (result != 0 && errno == EINVAL)
        result = renameat(change->directory, change->name, change->directory, change->new_name);
    return result == 0 ? 0 : -errno;
}

static int apply(const struct pending_change *change)
{
    switch (change->kind) {
    case DIO_SYNC:
        return file_sync(change->file);
    case DIO_CREATE:
        return create(change);
    case DIO_RENAME:
        return renameat(change->directory, change->name, change->directory, change->new_name)
                   ? -errno
                   : 0;
    default:
        return unlinkat(change->directory, change->name, 0) == 0 || errno == ENOENT ? 0 : -errno;
    }
}

static void log_failure(const struct pending_change *change, int error)
{
    if (change->kind == DIO_CREATE || change->kind == DIO_RENAME)
        log_loss(change->directory, change->new_name, error);
    else if (change->kind == DIO_UNLINK)
        dio_log("cannot remove %s: %s", change->name, dio_strerror(error));
    else
        log_loss(change->file->path_fd, "", error);
}

void landing_perform(struct cache *cache, struct task *task)
{
    struct landing *landing = DIO_CONTAINER(task, struct landing, task);
    const struct pending_change *first =
        dio_list_first(&landing->changes, struct pending_change, in_caller);
    int error = dio_changes_contents(first->kind) ? change_contents(cache, landing, first)
                : landing->is_dropped             ? 0
                                                  : apply(first);
    if (error)
        task->error = error;
    if (error < 0)
        log_failure(first, error);
    if (task->error && first->kind == DIO_CREATE)
        unlinkat(first->directory, first->name, 0);
}

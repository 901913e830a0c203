#include "store/commit_log.h"

#include "base/system.h"
#include "store/path.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Small, because a search skips old segments whole and reads the others whole. */
#define SEGMENT_BYTES DIO_MIB

enum {
    TIMESTAMP_SLACK_S = 5,
    FENCE_LIFE_S = 30 * 86400,
};

struct dio_segment_name dio_segment_name(uint64_t id)
{
    struct dio_segment_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 ".log", id);
    return name;
}

static int open_to_read(int segments, const char *name)
{
    int segment = openat(segments, name, O_RDONLY | O_CLOEXEC);
    return segment >= 0 ? segment : errno == EACCES ? -ENOENT : -errno;
}

int dio_segment_open(int segments, uint64_t id)
{
    return open_to_read(segments, dio_segment_name(id).text);
}

static int start_segment(struct dio_commit_log *log, const struct dio_record_batch *batch)
{
    log->segment_id = dio_random_u64();
    log->segment = openat(log->segments, dio_segment_name(log->segment_id).text,
                          O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, batch->is_private ? 0600 : 0666);
    log->segment_is_private = batch->is_private;
    log->segment_bytes = 0;
    if (log->segment < 0)
        return -errno;
    return dio_path_sync_parent(log->segments, "", false, &(struct dio_synced_directories){0});
}

/* A purge of old files may have removed the segment of a daemon that was idle. */
static bool is_spent(const struct dio_commit_log *log)
{
    return log->segment_bytes >= SEGMENT_BYTES ||
           faccessat(log->segments, dio_segment_name(log->segment_id).text, F_OK, 0) != 0;
}

int dio_commit_log_append(struct dio_commit_log *log, const struct dio_record_batch *batch,
                          bool sync)
{
    if (batch->size == 0)
        return 0;
    bool is_too_open = batch->is_private && !log->segment_is_private;
    /* Spent only before a synced append, so that a rename's record follows the rename at once. */
    if (log->segment >= 0 && (is_too_open || (sync && is_spent(log)))) {
        fdatasync(log->segment);
        dio_close(&log->segment);
    }
    int error = log->segment < 0 ? start_segment(log, batch) : 0;
    if (!error)
        error = dio_write_at(log->segment, batch->bytes, batch->size, log->segment_bytes);
    if (!error && sync && fdatasync(log->segment) != 0)
        error = -errno;
    log->segment_bytes += batch->size;
    if (error)
        dio_close(&log->segment); /* nothing may follow a torn record */
    return error;
}

struct search {
    int segments;
    struct dio_stream_id stream;
    time_t since_s;
    void (*visit)(void *context, const struct dio_record *record);
    void *context;
};

static int search_segment(void *argument, const char *name)
{
    const struct search *search = argument;
    int segment = open_to_read(search->segments, name);
    if (segment < 0)
        return segment == -ENOENT ? 0 : segment;
    struct stat status;
    int error = fstat(segment, &status) == 0 ? 0 : -errno;
    if (!error && status.st_mtime >= search->since_s)
        error = dio_record_each(segment, &search->stream, search->visit, search->context);
    close(segment);
    return error;
}

int dio_commit_log_search(const struct dio_commit_log *log, struct dio_stream_id stream,
                          uint64_t lookback_ns,
                          void (*visit)(void *context, const struct dio_record *record),
                          void *context)
{
    struct search search = {log->segments, stream, 0, visit, context};
    /* Touching a directory reads the file system's clock, which need not agree with ours. */
    struct stat now;
    if (futimens(log->fences, NULL) == 0 && fstat(log->fences, &now) == 0)
        search.since_s = now.st_mtime - (time_t)(lookback_ns / DIO_SECOND_NS) - TIMESTAMP_SLACK_S;
    return dio_path_each_entry(log->segments, ".log", search_segment, &search);
}

static int open_fence(const struct dio_commit_log *log, struct dio_stream_id stream, int flags)
{
    char name[48];
    snprintf(name, sizeof name, "%016" PRIx64 "%016" PRIx64 ".fence", stream.client, stream.serial);
    int fence = openat(log->fences, name, flags | O_CLOEXEC, 0666);
    return fence >= 0 ? fence : -errno;
}

/* A fence's size is the first epoch that may publish. Writing a byte can only make a file longer,
 * so successors that race cannot lower it. */
int dio_fence_raise(const struct dio_commit_log *log, struct dio_stream_id stream)
{
    if (stream.epoch == 0)
        return 0;
    int fence = open_fence(log, stream, O_WRONLY | O_CREAT);
    if (fence < 0)
        return fence;
    int error = dio_write_at(fence, "", 1, stream.epoch - 1);
    if (!error && fsync(fence) != 0)
        error = -errno;
    close(fence);
    return error
               ? error
               : dio_path_sync_parent(log->fences, "", false, &(struct dio_synced_directories){0});
}

int dio_fence_check(const struct dio_commit_log *log, struct dio_stream_id stream)
{
    int fence = open_fence(log, stream, O_RDONLY);
    if (fence < 0)
        return fence == -ENOENT ? 0 : fence;
    struct stat status;
    int error = fstat(fence, &status) == 0 ? 0 : -errno;
    close(fence);
    return !error && status.st_size > stream.epoch ? DIO_ERROR_FENCED : error;
}

static int remove_if_old(void *fences, const char *name)
{
    struct stat status;
    if (fstatat(*(int *)fences, name, &status, 0) == 0 &&
        time(NULL) - status.st_mtime > FENCE_LIFE_S)
        unlinkat(*(int *)fences, name, 0);
    return 0;
}

void dio_fence_sweep(const struct dio_commit_log *log)
{
    int fences = log->fences;
    dio_path_each_entry(fences, ".fence", remove_if_old, &fences);
}

#include "store/partial.h"

#include "base/daemon.h"
#include "base/system.h"
#include "core/name.h"
#include "store/path.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define COPY_STEP_BYTES (4 * DIO_MIB)

struct dio_partial_name dio_partial_name(struct dio_stream_id stream)
{
    struct dio_partial_name name;
    snprintf(name.text, sizeof name.text,
             DIO_RESERVED_PREFIX "-%016" PRIx64 "%016" PRIx64 "-%" PRIu32 ".partial", stream.client,
             stream.serial, stream.epoch);
    return name;
}

/* `fd` may be the error from opening it. */
static int hold(struct dio_directory *directory, struct dio_partial *partial, int fd)
{
    if (fd < 0)
        return fd;
    partial->fd = fd;
    partial->is_open = true;
    directory->open_files++;
    return 0;
}

static int open_in(struct dio_directory *directory, int parent, struct dio_file *file)
{
    return hold(
        directory, file->storage,
        dio_path_open_file(directory->root, parent, dio_partial_name(file->id).text, O_RDWR));
}

static int create_in(struct dio_directory *directory, int parent, struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    struct dio_partial_name name = dio_partial_name(file->id);
    mode_t mode = file->open.metadata.has_mode ? 0600 : 0666;
    if (directory->targets.count == 0) {
        int fd = openat(parent, name.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        return hold(directory, partial, fd < 0 ? -errno : fd);
    }
    partial->is_placed = true;
    partial->target = dio_targets_choose(&directory->targets);
    return hold(directory, partial,
                dio_targets_create(&directory->targets, partial->target, parent, name.text, mode));
}

int dio_partial_reopen(struct dio_directory *directory, struct dio_file *file)
{
    if (((struct dio_partial *)file->storage)->is_open)
        return 0;
    int parent = dio_path_open_parent(directory->root, file->name, false);
    int error = parent < 0 ? parent : open_in(directory, parent, file);
    dio_close(&parent);
    return error;
}

void dio_partial_close(struct dio_directory *directory, struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    if (!partial->is_open)
        return;
    close(partial->fd);
    partial->is_open = false;
    directory->open_files--;
}

/* Tells the client now, not after a gigabyte, that the rename would be refused. */
static int check_final_name(struct dio_directory *directory, int parent, const char *name)
{
    struct stat status;
    if (fstatat(parent, dio_path_last_part(name), &status, AT_SYMLINK_NOFOLLOW) != 0)
        return 0;
    if (!S_ISLNK(status.st_mode))
        return S_ISDIR(status.st_mode) ? -EISDIR : 0;
    struct dio_link_text link;
    if (dio_path_read_link(directory->root, parent, dio_path_last_part(name), &link) == -ELOOP)
        return -ELOOP;
    directory->has_links = true;
    return 0;
}

static int prepare(struct dio_directory *directory, struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    partial->chunks.chunk_bytes = file->open.block_bytes;
    return dio_journal_note(&directory->journal, file->id, file->name, file->open.keep_ns,
                            &partial->journal_page);
}

static int create(struct dio_directory *directory, struct dio_file *file)
{
    int parent = dio_path_open_parent(directory->root, file->name, true);
    int error = parent < 0 ? parent : check_final_name(directory, parent, file->name);
    if (!error)
        error = create_in(directory, parent, file);
    dio_close(&parent);
    return error;
}

int dio_partial_create(struct dio_directory *directory, struct dio_file *file)
{
    int error = prepare(directory, file);
    if (error)
        return error;
    int attempts = 0;
    do
        error = create(directory, file);
    while (error == -ENOENT && ++attempts < DIO_MAKE_ATTEMPTS_MAX);
    return error;
}

/* The disk starts now, so the next sync finds little left to do. Not under a limit, though: that
 * writing would outlast the permit. */
static int write_with_permit(struct dio_directory *directory, const struct dio_partial *partial,
                             const void *bytes, size_t size, uint64_t offset)
{
    struct dio_permit permit = dio_permit_take(&directory->targets, partial->target);
    int error = dio_write_at(partial->fd, bytes, size, offset);
    dio_permit_end(&directory->targets, permit);
    if (!error && !dio_targets_are_limited(&directory->targets))
        sync_file_range(partial->fd, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE);
    return error;
}

/* Skips holes, so that a sparse file stays sparse and quick. */
static int copy_contents(struct dio_directory *directory, int from, const struct dio_partial *to)
{
    uint8_t *buffer = dio_must_allocate(COPY_STEP_BYTES);
    int error = 0;
    off_t offset = 0;
    for (size_t size = 1; size > 0 && !error; offset += (off_t)size) {
        offset = lseek(from, offset, SEEK_DATA);
        if (offset < 0) {
            error = errno == ENXIO ? 0 : -errno;
            break;
        }
        size = COPY_STEP_BYTES;
        error = dio_read_at(from, buffer, &size, (uint64_t)offset);
        error = error ? error : write_with_permit(directory, to, buffer, size, (uint64_t)offset);
        directory->progress++;
    }
    free(buffer);
    return error;
}

static int copy_from(struct dio_directory *directory, int parent, const char *source_name,
                     struct dio_file *file)
{
    int source = dio_path_open_file(directory->root, parent, source_name, O_RDONLY);
    if (source < 0)
        return source;
    int error = create_in(directory, parent, file);
    if (!error)
        error = copy_contents(directory, source, file->storage);
    close(source);
    return error;
}

/* The earlier file keeps its name either way: the client knows no other until the next sync. A
 * file in a target is never shared, so that it goes when its one link does. */
int dio_partial_take_over(struct dio_directory *directory, struct dio_file *file, bool in_place)
{
    int error = prepare(directory, file);
    int parent = error ? error : dio_path_open_parent(directory->root, file->name, false);
    if (parent < 0)
        return parent;
    struct dio_partial_name source =
        dio_partial_name(dio_in_epoch(file->id, file->open.partial_epoch));
    bool shared = in_place && directory->targets.count == 0 &&
                  linkat(parent, source.text, parent, dio_partial_name(file->id).text, 0) == 0;
    error =
        shared ? open_in(directory, parent, file) : copy_from(directory, parent, source.text, file);
    close(parent);
    return error;
}

int dio_partial_write(struct dio_directory *directory, struct dio_file *file,
                      const struct dio_extent *extent, const void *payload)
{
    struct dio_partial *partial = file->storage;
    int error = dio_partial_reopen(directory, file);
    if (!error)
        error = write_with_permit(directory, partial, payload, extent->length, extent->offset);
    if (error)
        return error;
    if (extent->offset % partial->chunks.chunk_bytes != 0)
        partial->in_pieces = true;
    dio_chunks_note(&partial->chunks, extent);
    return 0;
}

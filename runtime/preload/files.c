#include "preload/files.h"

#include "preload/deferred.h"
#include "preload/guard.h"
#include "preload/lifetime.h"
#include "preload/locks.h"
#include "preload/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define CREATION_FLAGS (O_CREAT | O_EXCL | O_TRUNC)

const char SHARED[] = "another process uses it too";
static const char UNSEEN_WRITE[] = "it is written by a call that is not intercepted";

static struct file files[OPEN_FILES_MAX];
static struct file *slots_end = files; /* past the last that was ever used */
static atomic_uint open_count;
static struct file *_Atomic by_descriptor[DESCRIPTORS_MAX];

bool is_diverted(int fd)
{
    return fd >= 0 && fd < DESCRIPTORS_MAX && by_descriptor[fd] && !is_inside();
}

bool files_open(void)
{
    return open_count > 0;
}

static struct stat status_of(const struct path *path)
{
    struct stat status;
    return lstat(path->text, &status) == 0 ? status : (struct stat){0};
}

static ino_t parent_inode_of(const struct path *path)
{
    struct path parent = path_parent(path);
    return status_of(&parent).st_ino;
}

const char *file_divert(int fd, const struct path *path, int flags, off_t size)
{
    struct file *file = files;
    while (file < slots_end && file->stream)
        file++;
    struct stat real;
    if (file == files + OPEN_FILES_MAX || fd >= DESCRIPTORS_MAX || fstat(fd, &real) != 0)
        return "too many files are open";
    dart_stream *stream;
    if (dart.open(dart.client, path_name(path), &stream) != 0)
        return "dartio cannot take its name, or has failed";
    struct standin standin;
    if (!standin_create(&standin, fd, flags, real.st_mode & ALLPERMS, size)) {
        dart.abort(stream);
        return "no memfd can be made for it";
    }
    *file = (struct file){.stream = stream,
                          .standin = standin,
                          .flags = flags,
                          .synced = flags & O_DSYNC,
                          .group = real.st_gid,
                          .previous = status_of(path),
                          .parent_inode = parent_inode_of(path),
                          .path = *path};
    slots_end += file == slots_end;
    open_count++;
    descriptor_assign(fd, file);
    report_begun(path_name(path));
    wake_worker();
    return NULL;
}

static int check(struct file *file, int error)
{
    if (error && !file->error) {
        file->error = error;
        note_loss(&file->path, dart.last_error());
    }
    return file->error;
}

static void follow_size(struct file *file, off_t size)
{
    if (size != file->size)
        check(file, dart.truncate(file->stream, (uint64_t)size));
    file->size = size;
    file->written_end = file->written_end < size ? file->written_end : size;
}

struct file *file_of(int fd)
{
    struct file *file = fd >= 0 && fd < DESCRIPTORS_MAX ? by_descriptor[fd] : NULL;
    struct stat status;
    if (!file)
        return NULL;
    if (!standin_stat(&file->standin, fd, &status)) /* it was closed unseen */
        descriptor_assign(fd, NULL);
    else if (status.st_blocks > 0)
        file_hand_over(file, UNSEEN_WRITE);
    else
        follow_size(file, status.st_size);
    return by_descriptor[fd];
}

struct file *file_enter(int fd)
{
    if (!is_diverted(fd))
        return NULL;
    enter();
    struct file *file = file_of(fd);
    if (!file)
        leave();
    return file;
}

struct file *file_named(const struct path *path)
{
    for (struct file *file = files; file < slots_end; file++) {
        if (file->stream && path_equals(&file->path, path))
            return file;
    }
    return NULL;
}

bool files_next_path(size_t *cursor, struct path *path)
{
    enter();
    while (files + *cursor < slots_end && !files[*cursor].stream)
        ++*cursor;
    bool found = files + *cursor < slots_end;
    if (found)
        *path = files[(*cursor)++].path;
    leave();
    return found;
}

int file_extend(struct file *file, off_t size)
{
    if (size > file->size && ftruncate(file->standin.fd, size) != 0)
        return -errno;
    return 0;
}

ssize_t file_write(struct file *file, int fd, const struct iovec *parts, int count, off_t offset)
{
    off_t start = file->flags & O_APPEND  ? file->size
                  : offset == AT_POSITION ? lseek(fd, 0, SEEK_CUR)
                                          : offset;
    off_t end = start;
    for (int i = 0; i < count; i++) {
        if (!parts[i].iov_base && parts[i].iov_len > 0)
            return -EFAULT;
        if (__builtin_add_overflow(end, parts[i].iov_len, &end))
            return -EINVAL;
    }
    int error = file->error || end == start ? file->error : file_extend(file, end);
    if (error || end == start)
        return error;
    off_t at = start;
    for (int i = 0; i < count && !error; at += (off_t)parts[i++].iov_len)
        error = check(file,
                      dart.pwrite(file->stream, parts[i].iov_base, parts[i].iov_len, (uint64_t)at));
    file->size = end > file->size ? end : file->size;
    file->written_end = end > file->written_end ? end : file->written_end;
    if (!error && offset == AT_POSITION)
        lseek(fd, end, SEEK_SET);
    return error ? error : end - start;
}

/* A process without this library cannot know that the name is taken. */
static bool was_changed_by_stranger(const struct file *file)
{
    const struct stat now = status_of(&file->path), *then = &file->previous;
    return now.st_ino != then->st_ino || now.st_size != then->st_size ||
           now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != then->st_mtim.tv_nsec ||
           parent_inode_of(&file->path) != file->parent_inode;
}

/* Brings the stream up to date with the stand-in. Returns NULL, or why it must not be committed. */
static const char *complete(struct file *file, struct stat *status)
{
    const struct standin *standin = &file->standin;
    if (!standin_stat(standin, standin->fd, status))
        return "the program closed a descriptor of dartio's";
    if (!standin_seal(standin) || fstat(standin->fd, status) != 0)
        return "it was mapped by a call that is not intercepted";
    if (was_changed_by_stranger(file))
        return "it, or its directory, was changed or moved from outside while it was open";
    if (status->st_blocks > 0) {
        bool may_be_apart = file->written_end == 0 || status->st_size > file->size;
        if (!may_be_apart || !standin_salvage(standin, file->stream, file->written_end))
            return "a call that is not intercepted wrote over its other data";
    }
    follow_size(file, status->st_size);
    return NULL;
}

/* Closes the stream and frees the slot. Returns 0 or the error. A stream that is not whole is
 * aborted, and so with `only_data` is one without data, which leaves the ticket 0. */
static int end_stream(struct file *file, bool only_data, struct commit *commit)
{
    struct stat status = {0};
    const char *problem = complete(file, &status);
    if (problem && !file->error) {
        file->error = -EIO;
        note_loss(&file->path, problem);
    }
    *commit = (struct commit){0, file->size, status.st_mode & ALLPERMS, file->group, file->synced};
    if (file->error || (only_data && file->written_end == 0 && status.st_blocks == 0))
        dart.abort(file->stream);
    else
        check(file, dart.close(file->stream, &commit->ticket));
    if (standin_stat(&file->standin, file->standin.fd, &status))
        close(file->standin.fd);
    file->stream = NULL;
    return file->error;
}

static void let_go(const struct file *file)
{
    report_ended(path_name(&file->path));
    locks_retract(CLAIMED, key_of_path(&file->path));
}

static int close_file(struct file *file)
{
    struct commit commit;
    int error = end_stream(file, false, &commit);
    if (error)
        let_go(file);
    else
        deferred_add_commit(&file->path, &commit);
    open_count--; /* only now, so that there is no moment at which nothing seems under way */
    return error;
}

int descriptor_assign(int fd, struct file *file)
{
    if (fd < 0 || fd >= DESCRIPTORS_MAX)
        return 0;
    struct file *previous = atomic_exchange(&by_descriptor[fd], file);
    if (file)
        file->descriptors++;
    return previous && --previous->descriptors == 0 ? close_file(previous) : 0;
}

/* Without a `real` file they stay with the sealed stand-in, where writes fail. */
static void redirect_descriptors(struct file *file, int real)
{
    for (int fd = 0; file->descriptors > 0; fd++) {
        struct stat status;
        if (by_descriptor[fd] != file)
            continue;
        if (real >= 0 && standin_stat(&file->standin, fd, &status)) {
            lseek(real, lseek(fd, 0, SEEK_CUR), SEEK_SET);
            dup3(real, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
        }
        by_descriptor[fd] = NULL;
        file->descriptors--;
    }
}

static int create_blank(const struct path *path, const struct commit *shape, int flags)
{
    int fd = open(path->text, flags | O_CREAT | O_TRUNC | O_CLOEXEC, shape->mode);
    if (fd >= 0 && ftruncate(fd, shape->size) == 0 && fchmod(fd, shape->mode) == 0)
        return fd;
    note_loss(path, strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

bool file_hand_over(struct file *file, const char *reason)
{
    if (reason)
        report_bypass(path_name(&file->path), reason);
    deferred_await_streams(); /* half a file is about to replace an older checkpoint */
    struct commit commit;
    int real = -1, flags = file->flags & ~CREATION_FLAGS;
    if (end_stream(file, true, &commit) == 0)
        real = commit.ticket ? commit_finish(&file->path, &commit, flags)
                             : create_blank(&file->path, &commit, flags);
    if (real >= 0 && file->flock_operation)
        flock(real, file->flock_operation | LOCK_NB);
    redirect_descriptors(file, real);
    if (real >= 0)
        close(real);
    locks_assert(WRITTEN, key_of_path(&file->path));
    let_go(file);
    open_count--;
    return real >= 0;
}

void descriptor_hand_over(int fd, const char *reason)
{
    struct file *file = file_enter(fd);
    if (file) {
        file_hand_over(file, reason);
        leave();
    }
}

void files_hand_over(const struct path *within, const char *reason)
{
    for (struct file *file = files; file < slots_end; file++) {
        if (file->stream && (!within || path_is_within(&file->path, within)))
            file_hand_over(file, reason);
    }
}

void files_hand_over_wanted(void)
{
    for (struct file *file = files; file < slots_end; file++) {
        if (file->stream && locks_other(WANTED, key_of_path(&file->path)))
            file_hand_over(file, SHARED);
    }
}

void files_hand_over_standin(const struct stat *status, const char *reason)
{
    for (struct file *file = files; file < slots_end; file++) {
        if (file->stream && file->standin.inode == status->st_ino &&
            file->standin.device == status->st_dev)
            file_hand_over(file, reason);
    }
}

void files_abandon(void)
{
    for (struct file *file = files; file < slots_end; file++) {
        if (file->stream && file->synced) {
            file_hand_over(file, NULL);
        } else if (file->stream) {
            report_failure(path_name(&file->path), "a signal ended the program before its close");
            dart.abort(file->stream);
            let_go(file);
        }
    }
}

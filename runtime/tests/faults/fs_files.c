/* store/fs.h on the simulated disk: descriptors, bytes and attributes. */
#include "disk.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_FD = 1 << 20, /* a real call on one of these fails */
    UMASK = 022,
    DIRECT_ALIGNMENT_BYTES = 512,
};

static struct dio_list open_files = {&open_files, &open_files};

struct open_file {
    struct descriptor descriptor;
    struct dio_list in_all;
};

struct descriptor *descriptor_of(int fd)
{
    bool is_in_range = fd >= FIRST_FD && fd < FIRST_FD + DESCRIPTORS_MAX;
    require(is_in_range && this_process->descriptors[fd - FIRST_FD],
            "%s uses a descriptor that is not open", this_process->name);
    return this_process->descriptors[fd - FIRST_FD];
}

bool is_open_on(const struct inode *inode, const struct node *node)
{
    dio_list_each (file, &open_files, struct open_file, in_all) {
        if (file->descriptor.inode == inode && file->descriptor.node == node)
            return true;
    }
    return false;
}

/* Writing back. */

/* As on Linux, the pages are then clean, so a second sync succeeds without them. */
static void fail_write_back(struct inode *inode)
{
    uint64_t size = inode->cached.size;
    inode->cached.size = 0;
    image_write(&inode->cached, inode->durable.bytes, inode->durable.size, 0);
    image_resize(&inode->cached, is_nfs() ? inode->durable.size : size);
    inode->failures++;
    disk.has_failed_sync = true;
    disk_tally.failed_syncs++;
}

/* Sends what an NFS client has been keeping to itself. */
int flush(struct inode *inode, const struct node *node)
{
    if (!is_nfs() || inode->dirty_on != node)
        return 0;
    if (mount_is_stale(inode))
        return -ESTALE;
    inode_write_back(inode);
    inode_touch(inode, true);
    inode->seen[node->index].expires_ns = 0;
    return 0;
}

/* Each descriptor hears of a failure once. */
static int take_failure(struct descriptor *descriptor)
{
    bool has_failed = descriptor->failures_seen != descriptor->inode->failures;
    descriptor->failures_seen = descriptor->inode->failures;
    return has_failed ? -EIO : 0;
}

static int sync_bytes(struct descriptor *descriptor)
{
    struct inode *inode = descriptor->inode;
    if (inode->dirty_on && take_fault(&disk.failed_syncs))
        fail_write_back(inode);
    int error = flush(inode, descriptor->node);
    if (!is_nfs())
        inode_write_back(inode);
    return error ? error : take_failure(descriptor);
}

/* On Lustre this is ll_fsync of lustre/llite/file.c, as of 2.17. */
static int sync_file(struct descriptor *descriptor, bool data_only)
{
    struct inode *inode = descriptor->inode;
    bool is_directory = S_ISDIR(inode->status.mode);
    if (descriptor->flags & O_PATH)
        return -EBADF;
    if (disk.habits.kind != DIO_FS_LUSTRE) {
        if (is_directory)
            disk_commit(inode->last_change);
    } else if (!is_directory && !data_only && !inode->is_synced_to_mds[descriptor->node->index]) {
        inode->is_synced_to_mds[descriptor->node->index] = true;
        disk_commit(inode->last_change);
    }
    return is_directory ? 0 : sync_bytes(descriptor);
}

/* What is written while a sync runs is not covered. */
static int call_sync(int fd, bool data_only)
{
    call_begin(SYNCING_CALL);
    int error = sync_file(descriptor_of(fd), data_only);
    call_linger();
    return call_end(error, data_only ? "fdatasync" : "fsync", fd, "");
}

int dio_fs_sync(int fd)
{
    return call_sync(fd, false);
}

int dio_fs_sync_data(int fd)
{
    return call_sync(fd, true);
}

/* Bytes. */

static void make_dirty(const struct descriptor *descriptor)
{
    struct inode *inode = descriptor->inode;
    if (inode->dirty_on && inode->dirty_on != descriptor->node)
        flush(inode, inode->dirty_on);
    inode->dirty_on = descriptor->node;
    if (!is_nfs())
        inode_touch(inode, true);
}

static bool is_writable(const struct descriptor *descriptor)
{
    return (descriptor->flags & O_ACCMODE) != O_RDONLY;
}

static bool is_misaligned(const struct descriptor *descriptor, const void *bytes, size_t size,
                          uint64_t offset)
{
    return (descriptor->flags & O_DIRECT) &&
           ((uintptr_t)bytes | size | offset) % DIRECT_ALIGNMENT_BYTES != 0;
}

/* O_DSYNC covers the write's own bytes, and no name. */
static int write_through(struct descriptor *descriptor, const void *bytes, size_t size,
                         uint64_t offset, bool was_clean)
{
    struct inode *inode = descriptor->inode;
    if (was_clean || is_nfs())
        return sync_bytes(descriptor);
    image_write(&inode->durable, bytes, size, offset);
    return take_failure(descriptor);
}

static int write_bytes(struct descriptor *descriptor, const void *bytes, size_t size,
                       uint64_t offset)
{
    struct inode *inode = descriptor->inode;
    if (!is_writable(descriptor))
        return -EBADF;
    if (is_misaligned(descriptor, bytes, size, offset))
        return -EINVAL;
    if (descriptor->flags & O_APPEND) {
        offset = inode->cached.size;
        if (is_nfs()) /* which has no append: the client asks for the size, and then writes */
            call_begin(PLAIN_CALL);
    }
    bool was_clean = !inode->dirty_on;
    make_dirty(descriptor);
    image_write(&inode->cached, bytes, size, offset);
    return descriptor->flags & O_DSYNC ? write_through(descriptor, bytes, size, offset, was_clean)
                                       : 0;
}

int dio_fs_write(int fd, const void *bytes, size_t size, uint64_t offset)
{
    call_begin(PLAIN_CALL);
    return call_end(write_bytes(descriptor_of(fd), bytes, size, offset), "write", fd, "");
}

static int read_bytes(const struct descriptor *descriptor, void *bytes, size_t *size,
                      uint64_t offset)
{
    struct inode *inode = descriptor->inode;
    if ((descriptor->flags & O_PATH) || (descriptor->flags & O_ACCMODE) == O_WRONLY)
        return -EBADF;
    if (S_ISDIR(inode->status.mode))
        return -EISDIR;
    if (is_misaligned(descriptor, bytes, *size, offset))
        return -EINVAL;
    bool is_from_server = is_nfs() && inode->dirty_on != descriptor->node;
    const struct image *image = is_from_server ? &inode->durable : &inode->cached;
    struct dio_file_status believed = {.size_bytes = image->size};
    if (is_from_server && (mount_is_stale(inode) || mount_status(inode, false, &believed) != 0))
        return -ESTALE;
    uint64_t end = dio_min(image->size, believed.size_bytes);
    *size = dio_min(*size, end - dio_min(end, offset));
    if (*size > 0)
        memcpy(bytes, image->bytes + offset, *size);
    return 0;
}

int dio_fs_read(int fd, void *bytes, size_t *size, uint64_t offset)
{
    call_begin(PLAIN_CALL);
    return call_end(read_bytes(descriptor_of(fd), bytes, size, offset), "read", fd, "");
}

static int resize(const struct descriptor *descriptor, uint64_t size_bytes)
{
    if (!is_writable(descriptor))
        return -EINVAL;
    make_dirty(descriptor);
    image_resize(&descriptor->inode->cached, size_bytes);
    return flush(descriptor->inode, descriptor->node);
}

int dio_fs_truncate(int fd, uint64_t size_bytes)
{
    call_begin(PLAIN_CALL);
    return call_end(resize(descriptor_of(fd), size_bytes), "truncate", fd, "");
}

/* Like NFS before 4.2, this disk cannot tell where its holes are, and takes no advice. */
uint64_t dio_fs_hole_end(int fd, uint64_t offset)
{
    descriptor_of(fd);
    return offset;
}

void dio_fs_advise(int fd, enum dio_fs_advice advice, uint64_t offset, uint64_t size_bytes)
{
    (void)advice, (void)offset, (void)size_bytes;
    descriptor_of(fd);
}

/* Descriptors. */

static int find_or_create(int directory, const char *path, int flags, mode_t mode,
                          struct found *found)
{
    bool is_exclusive = (flags & O_CREAT) && (flags & O_EXCL);
    int how = ((flags & O_NOFOLLOW) || is_exclusive ? 0 : FIND_FOLLOW) |
              (flags & O_PATH ? 0 : FIND_USE) | (flags & O_CREAT ? FIND_CHANGE | FIND_TO_MAKE : 0);
    int error = path[0] ? mount_find(directory, path, how, found) : -ENOENT;
    if (error || found->inode)
        return !error && is_exclusive ? -EEXIST : error;
    found->inode = inode_create(S_IFREG | (mode & ~(mode_t)UMASK));
    entry_set(found->entry, found->inode, false);
    mount_learn(found->entry);
    return 0;
}

static int check_type(mode_t mode, int flags)
{
    if ((flags & O_DIRECTORY) && !S_ISDIR(mode))
        return -ENOTDIR;
    if (S_ISLNK(mode) && !(flags & O_PATH))
        return -ELOOP;
    return S_ISDIR(mode) && (flags & O_ACCMODE) != O_RDONLY ? -EISDIR : 0;
}

static void name_descriptor(struct descriptor *descriptor, int directory, const char *path)
{
    char name[PATH_MAX];
    size_t length = (size_t)snprintf(name, sizeof name, "%s%s%s",
                                     directory < 0 ? "" : descriptor_of(directory)->name,
                                     directory < 0 ? "" : "/", path);
    size_t kept = dio_min(length, sizeof descriptor->name - 1);
    memcpy(descriptor->name, name + length - kept, kept);
}

static int open_file(int directory, const char *path, int flags, mode_t mode)
{
    int slot = 0;
    while (this_process->descriptors[slot])
        require(++slot < DESCRIPTORS_MAX, "%s leaks descriptors", this_process->name);
    if ((flags & O_TMPFILE) == O_TMPFILE)
        return -EOPNOTSUPP;
    struct found found;
    int error = find_or_create(directory, path, flags, mode, &found);
    error = error ? error : check_type(found.inode->status.mode, flags);
    if (error)
        return error;
    struct open_file *file = driver_allocate(sizeof *file);
    file->descriptor =
        (struct descriptor){found.inode, this_process->node, flags, found.inode->failures};
    dio_list_init(&file->in_all);
    dio_list_move_to_end(&open_files, &file->in_all);
    this_process->descriptors[slot] = &file->descriptor;
    found.inode->opens++;
    if (tracing)
        name_descriptor(&file->descriptor, directory, path);
    if (flags & O_TRUNC)
        resize(&file->descriptor, 0);
    if (!(flags & O_PATH)) /* close-to-open consistency */
        mount_refresh(found.inode);
    return FIRST_FD + slot;
}

int dio_fs_open(int directory, const char *path, int flags, mode_t mode)
{
    call_begin(flags & O_CREAT ? NAMING_CALL : PLAIN_CALL);
    return call_end(open_file(directory, path, flags, mode), flags & O_CREAT ? "create" : "open",
                    directory, path);
}

static void drop_silly_name(struct inode *inode, const struct node *node)
{
    struct entry *entry = inode->silly_name;
    if (!entry || entry->seen[node->index].inode != inode || is_open_on(inode, node))
        return;
    inode->silly_name = NULL;
    if (entry->inode == inode)
        entry_set(entry, NULL, false);
    entry->directory->seen[node->index].expires_ns = inode->seen[node->index].expires_ns = 0;
}

static void close_file(struct descriptor **slot)
{
    struct open_file *file = DIO_CONTAINER(*slot, struct open_file, descriptor);
    struct inode *inode = file->descriptor.inode;
    if (is_writable(*slot))
        flush(inode, file->descriptor.node);
    locks_release(*slot);
    dio_list_remove(&file->in_all);
    inode->opens--;
    drop_silly_name(inode, file->descriptor.node);
    inode_release(inode);
    free(file);
    *slot = NULL;
}

void dio_fs_close(int *fd)
{
    if (*fd < 0)
        return;
    if (is_writable(descriptor_of(*fd)))
        call_begin(PLAIN_CALL);
    descriptor_of(*fd);
    close_file(&this_process->descriptors[*fd - FIRST_FD]);
    *fd = -1;
}

size_t descriptors_count(const struct process *process)
{
    size_t count = 0;
    for (size_t i = 0; i < DESCRIPTORS_MAX; i++)
        count += process->descriptors[i] != NULL;
    return count;
}

void descriptors_close(struct process *process)
{
    for (size_t i = 0; i < DESCRIPTORS_MAX; i++) {
        if (process->descriptors[i])
            close_file(&process->descriptors[i]);
    }
}

/* Attributes. NFS flushes a file before it shows or changes them. */

static int find_flushed(int directory, const char *path, int how, struct inode **inode)
{
    struct found found;
    int error = mount_find(directory, path, how, &found);
    *inode = error ? NULL : found.inode;
    return error ? error : flush(*inode, this_process->node);
}

int dio_fs_status(int directory, const char *path, int flags, struct dio_file_status *status)
{
    call_begin(PLAIN_CALL);
    bool fresh = flags & DIO_FS_FRESH;
    struct inode *inode;
    int error =
        find_flushed(directory, path,
                     (flags & DIO_FS_FOLLOW ? FIND_FOLLOW : 0) | (fresh ? FIND_USE : 0), &inode);
    error = error ? error : mount_status(inode, fresh, status);
    return call_end(error, fresh ? "fresh stat" : "stat", directory, path);
}

int dio_fs_set_mode(int fd, mode_t mode)
{
    call_begin(PLAIN_CALL);
    struct inode *inode;
    int error = descriptor_of(fd)->flags & O_PATH ? -EBADF : find_flushed(fd, "", FIND_USE, &inode);
    if (!error) {
        inode->status.mode = (inode->status.mode & S_IFMT) | mode;
        inode_touch(inode, false);
        mount_refresh(inode);
    }
    return call_end(error, "chmod", fd, "");
}

static void set_modified(struct inode *inode, const struct timespec *time)
{
    inode_touch(inode, !time || time->tv_nsec == UTIME_NOW);
    if (time && time->tv_nsec != UTIME_NOW && time->tv_nsec != UTIME_OMIT) {
        uint64_t kept_ns = disk.habits.tick_ns < DIO_SECOND_NS ? (uint64_t)time->tv_nsec : 0;
        inode->status.modified_ns = (uint64_t)time->tv_sec * DIO_SECOND_NS + kept_ns;
    }
    mount_refresh(inode);
}

int dio_fs_set_times(int directory, const char *path, const struct timespec times[2])
{
    call_begin(PLAIN_CALL);
    struct inode *inode;
    int error = find_flushed(directory, path, FIND_USE, &inode);
    if (!error)
        set_modified(inode, times ? &times[1] : NULL);
    return call_end(error, "touch", directory, path);
}

/* The whole. */

int dio_fs_describe(int fd, struct dio_fs_traits *traits)
{
    call_begin(PLAIN_CALL);
    *traits = (struct dio_fs_traits){disk.habits.kind, .free_bytes = 1024 * DIO_GIB};
    return call_end(0, "statfs", fd, "");
}

/* There is one metadata server. */
int dio_fs_mdts_of_directory(int directory, struct dio_fs_mdts *mdts)
{
    descriptor_of(directory);
    mdts->count = 0;
    return 0;
}

int dio_fs_mdt_of_file(int fd)
{
    descriptor_of(fd);
    return 0;
}

uint64_t dio_fs_kernel_identity(void)
{
    return this_process->node->boot_id;
}

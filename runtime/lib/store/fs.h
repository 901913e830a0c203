/*
 * The file system, as the store sees it. Nothing else in lib/store makes a call on a file, so the
 * fault driver runs the whole store by linking a simulated disk in the place of fs.c.
 *
 * Each function is one call, and on a shared file system a round trip. They return a negative
 * errno, without a message. `directory` may be AT_FDCWD.
 */
#pragma once

#include "core/base.h"
#include "core/direct_io.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

/* NFS says ESTALE of what another node has removed. */
static inline bool dio_fs_is_gone(int error)
{
    return error == -ENOENT || error == -ESTALE;
}

/* Files. */

/* Gives a descriptor, which no child inherits. */
int dio_fs_open(int directory, const char *path, int flags, mode_t mode);

/* Closes `*fd` unless it is negative, and makes it so. */
void dio_fs_close(int *fd);

#define DIO_FS_DIRECT_ALIGNMENT_BYTES DIO_DIRECT_IO_ALIGNMENT_BYTES
#define DIO_FS_LARGE_BYTES DIO_DIRECT_IO_MIN_BYTES

static inline bool dio_fs_suits_direct(const void *bytes, size_t size, uint64_t offset)
{
    return dio_suits_direct_io((uintptr_t)bytes, size, offset);
}

/* Reading stops short only at the end of the file. */
int dio_fs_read(int fd, void *bytes, size_t *size, uint64_t offset);
int dio_fs_write(int fd, const void *bytes, size_t size, uint64_t offset);
int dio_fs_truncate(int fd, uint64_t size_bytes);

/* Where the hole at `offset` ends: right there if there is none or nobody can tell, and UINT64_MAX
 * if it reaches the end of the file. */
uint64_t dio_fs_hole_end(int fd, uint64_t offset);

int dio_fs_sync(int fd);      /* fsync. For a directory, see store/durable_names.h */
int dio_fs_sync_data(int fd); /* fdatasync */

enum dio_fs_advice {
    DIO_FS_START_WRITING,
    DIO_FS_DROP_CACHE,
    DIO_FS_MAY_WAIT, /* undoes O_NONBLOCK */
};

/* A size of 0 reaches to the end. */
void dio_fs_advise(int fd, enum dio_fs_advice advice, uint64_t offset, uint64_t size_bytes);

/* Attributes. An empty `path` means `directory` itself, which may then be any file. */

/* Some file systems keep whole seconds. */
#define DIO_TIMESTAMP_TICK_MAX_NS (1100 * DIO_MILLISECOND_NS)

struct dio_file_status {
    mode_t mode;
    uid_t owner;
    gid_t group;
    uint32_t links;
    uint64_t device, inode, size_bytes;
    uint64_t modified_ns, changed_ns;
    uint64_t birth_ns; /* tells the files that have had one inode apart. Where the file system does
                          not keep it, the last modification stands in */
};

enum {
    DIO_FS_FOLLOW = 1, /* a symbolic link at the end of the path */

    /* Asks the server, whatever this node has cached. Of a directory, this also ends the cached
     * absence of names in it. */
    DIO_FS_FRESH = 2,
};

int dio_fs_status(int directory, const char *path, int flags, struct dio_file_status *status);
int dio_fs_set_mode(int fd, mode_t mode);

/* Of access and of modification; NULL is now. It follows no symbolic link. */
int dio_fs_set_times(int directory, const char *path, const struct timespec times[2]);

/* Names. */

int dio_fs_make_directory(int directory, const char *path, mode_t mode);
int dio_fs_remove_directory(int directory, const char *path);
int dio_fs_rename(int from, const char *old_path, int to, const char *new_path);
int dio_fs_link(int from, const char *old_path, int to, const char *new_path);
int dio_fs_unlink(int directory, const char *path);
int dio_fs_make_symlink(const char *contents, int directory, const char *path);
int dio_fs_read_symlink(int directory, const char *path, char contents[PATH_MAX]);
int dio_fs_resolve(const char *path, char absolute[PATH_MAX]);

/* Calls `visit` for each entry but "." and "..", until one fails. The listing is fresh, but a name
 * that is made or removed meanwhile may be met or missed. `path` is no symbolic link. */
int dio_fs_list(int directory, const char *path, int (*visit)(void *context, const char *entry),
                void *context);

/* Locks on bytes, which belong to the open file and never wait. They may reach no further than this
 * node's mount, and some file systems have none. */

enum dio_fs_lock {
    DIO_FS_UNLOCKED,
    DIO_FS_SHARED,
    DIO_FS_EXCLUSIVE,
};

/* Gives -EAGAIN if another's lock is in the way. */
int dio_fs_lock(int fd, enum dio_fs_lock lock, uint64_t offset, uint64_t size_bytes);

/* Gives -EAGAIN if anybody else has a lock on any of the bytes. */
int dio_fs_test_lock(int fd, uint64_t offset, uint64_t size_bytes);

/* The whole. */

enum dio_fs_kind {
    DIO_FS_OTHER,
    DIO_FS_MEMORY,
    DIO_FS_NFS,
    DIO_FS_LUSTRE,
};

struct dio_fs_traits {
    enum dio_fs_kind kind;
    uint64_t free_bytes;
};

int dio_fs_describe(int fd, struct dio_fs_traits *traits);

/* Only on Lustre: its metadata targets (MDTs), by their indices. */

enum {
    DIO_FS_DIRECTORY_STRIPES_MAX = 2000
};

struct dio_fs_mdts {
    uint32_t count;
    uint32_t indices[DIO_FS_DIRECTORY_STRIPES_MAX];
};

/* That of each stripe, so one may come twice; and none if the directory is not striped. */
int dio_fs_mdts_of_directory(int directory, struct dio_fs_mdts *mdts);
int dio_fs_mdt_of_file(int fd);

/* The same for all processes under one running kernel, or 0 if that cannot be told. */
uint64_t dio_fs_kernel_identity(void);

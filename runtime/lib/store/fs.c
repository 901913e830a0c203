#include "store/fs.h"

#include "base/checksum.h"
#include "base/system.h"

#include <dirent.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define LUSTRE_SUPER_MAGIC 0x0BD00BD0

static int result_of(long returned)
{
    return returned < 0 ? -errno : (int)returned;
}

int dio_fs_open(int directory, const char *path, int flags, mode_t mode)
{
    return result_of(openat(directory, path, flags | O_CLOEXEC, mode));
}

void dio_fs_close(int *fd)
{
    dio_close(fd);
}

int dio_fs_read(int fd, void *bytes, size_t *size, uint64_t offset)
{
    return dio_read_at(fd, bytes, size, offset);
}

int dio_fs_write(int fd, const void *bytes, size_t size, uint64_t offset)
{
    return dio_write_at(fd, bytes, size, offset);
}

int dio_fs_truncate(int fd, uint64_t size_bytes)
{
    return result_of(ftruncate(fd, (off_t)size_bytes));
}

uint64_t dio_fs_hole_end(int fd, uint64_t offset)
{
    off_t data = lseek(fd, (off_t)offset, SEEK_DATA);
    if (data < 0)
        return errno == ENXIO ? UINT64_MAX : offset;
    return (uint64_t)data;
}

int dio_fs_sync(int fd)
{
    return result_of(fsync(fd));
}

int dio_fs_sync_data(int fd)
{
    return result_of(fdatasync(fd));
}

void dio_fs_advise(int fd, enum dio_fs_advice advice, uint64_t offset, uint64_t size_bytes)
{
    if (advice == DIO_FS_MAY_WAIT)
        fcntl(fd, F_SETFL, 0);
    else if (advice == DIO_FS_START_WRITING)
        sync_file_range(fd, (off_t)offset, (off_t)size_bytes, SYNC_FILE_RANGE_WRITE);
    else
        posix_fadvise(fd, (off_t)offset, (off_t)size_bytes, POSIX_FADV_DONTNEED);
}

static uint64_t nanoseconds(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * DIO_SECOND_NS + time.tv_nsec;
}

int dio_fs_status(int directory, const char *path, int flags, struct dio_file_status *status)
{
    int at_flags = AT_EMPTY_PATH | (flags & DIO_FS_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW) |
                   (flags & DIO_FS_FRESH ? AT_STATX_FORCE_SYNC : 0);
    struct statx found;
    if (statx(directory, path, at_flags, STATX_BASIC_STATS | STATX_BTIME, &found) != 0)
        return -errno;
    bool has_birth = (found.stx_mask & STATX_BTIME) && found.stx_btime.tv_sec != 0;
    *status = (struct dio_file_status){
        .mode = found.stx_mode,
        .owner = found.stx_uid,
        .group = found.stx_gid,
        .links = found.stx_nlink,
        .device = makedev(found.stx_dev_major, found.stx_dev_minor),
        .inode = found.stx_ino,
        .size_bytes = found.stx_size,
        .modified_ns = nanoseconds(found.stx_mtime),
        .changed_ns = nanoseconds(found.stx_ctime),
        .birth_ns = nanoseconds(has_birth ? found.stx_btime : found.stx_mtime),
    };
    return 0;
}

int dio_fs_set_mode(int fd, mode_t mode)
{
    return result_of(fchmod(fd, mode));
}

int dio_fs_set_times(int directory, const char *path, const struct timespec times[2])
{
    return result_of(path[0] ? utimensat(directory, path, times, AT_SYMLINK_NOFOLLOW)
                             : futimens(directory, times));
}

int dio_fs_make_directory(int directory, const char *path, mode_t mode)
{
    return result_of(mkdirat(directory, path, mode));
}

int dio_fs_remove_directory(int directory, const char *path)
{
    return result_of(unlinkat(directory, path, AT_REMOVEDIR));
}

int dio_fs_rename(int from, const char *old_path, int to, const char *new_path)
{
    return result_of(renameat(from, old_path, to, new_path));
}

int dio_fs_link(int from, const char *old_path, int to, const char *new_path)
{
    return result_of(linkat(from, old_path, to, new_path, 0));
}

int dio_fs_unlink(int directory, const char *path)
{
    return result_of(unlinkat(directory, path, 0));
}

int dio_fs_make_symlink(const char *contents, int directory, const char *path)
{
    return result_of(symlinkat(contents, directory, path));
}

int dio_fs_read_symlink(int directory, const char *path, char contents[PATH_MAX])
{
    int length = result_of(readlinkat(directory, path, contents, PATH_MAX - 1));
    contents[length < 0 ? 0 : length] = '\0';
    return length < 0 ? length : 0;
}

int dio_fs_resolve(const char *path, char absolute[PATH_MAX])
{
    return realpath(path, absolute) ? 0 : -errno;
}

/* Opening a directory is what makes NFS ask the server whether it has changed. */
int dio_fs_list(int directory, const char *path, int (*visit)(void *context, const char *entry),
                void *context)
{
    int fd = dio_fs_open(directory, path[0] ? path : ".", O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0);
    if (fd < 0)
        return fd;
    DIR *listing = fdopendir(fd);
    int error = listing ? 0 : -errno;
    while (listing && !error) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry) {
            error = -errno;
            break;
        }
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            error = visit(context, entry->d_name);
    }
    if (listing)
        closedir(listing);
    else
        close(fd);
    return error;
}

int dio_fs_lock(int fd, enum dio_fs_lock lock, uint64_t offset, uint64_t size_bytes)
{
    static const short types[] = {F_UNLCK, F_RDLCK, F_WRLCK};
    struct flock range = {types[lock], SEEK_SET, (off_t)offset, (off_t)size_bytes};
    int error = result_of(fcntl(fd, F_OFD_SETLK, &range));
    return error == -EACCES ? -EAGAIN : error;
}

int dio_fs_test_lock(int fd, uint64_t offset, uint64_t size_bytes)
{
    struct flock range = {F_WRLCK, SEEK_SET, (off_t)offset, (off_t)size_bytes};
    int error = result_of(fcntl(fd, F_OFD_GETLK, &range));
    return error || range.l_type == F_UNLCK ? error : -EAGAIN;
}

int dio_fs_describe(int fd, struct dio_fs_traits *traits)
{
    struct statfs found;
    if (fstatfs(fd, &found) != 0)
        return -errno;
    traits->kind = found.f_type == LUSTRE_SUPER_MAGIC ? DIO_FS_LUSTRE
                   : found.f_type == NFS_SUPER_MAGIC  ? DIO_FS_NFS
                   : found.f_type == TMPFS_MAGIC      ? DIO_FS_MEMORY
                                                      : DIO_FS_OTHER;
    traits->free_bytes = (uint64_t)found.f_bavail * (uint64_t)found.f_frsize;
    return 0;
}

/* Lustre's struct lmv_user_md and two of its ioctls, so that building needs none of its headers. */
struct lustre_layout {
    uint32_t magic, stripe_count, unused[10];
    struct {
        uint32_t unused[5], mdt;
    } stripes[];
};

#define LMV_MAGIC_V1 0x0CD20CD0
#define LL_IOC_LMV_GETSTRIPE _IOWR('f', 241, struct lustre_layout)
#define LL_IOC_GET_MDTIDX _IOR('f', 175, int)

int dio_fs_mdts_of_directory(int directory, struct dio_fs_mdts *mdts)
{
    struct lustre_layout *layout =
        calloc(1, sizeof *layout + DIO_FS_DIRECTORY_STRIPES_MAX * sizeof *layout->stripes);
    if (!layout)
        return -ENOMEM;
    layout->magic = LMV_MAGIC_V1;
    layout->stripe_count = DIO_FS_DIRECTORY_STRIPES_MAX;
    int error = result_of(ioctl(directory, LL_IOC_LMV_GETSTRIPE, layout));
    mdts->count = error ? 0 : (uint32_t)dio_min(layout->stripe_count, DIO_COUNT(mdts->indices));
    for (uint32_t i = 0; i < mdts->count; i++)
        mdts->indices[i] = layout->stripes[i].mdt;
    free(layout);
    return error == -ENODATA ? 0 : error;
}

int dio_fs_mdt_of_file(int fd)
{
    int mdt = 0;
    int error = result_of(ioctl(fd, LL_IOC_GET_MDTIDX, &mdt));
    return error ? error : mdt;
}

uint64_t dio_fs_kernel_identity(void)
{
    char boot_id[36];
    size_t size = sizeof boot_id;
    int fd = dio_fs_open(AT_FDCWD, "/proc/sys/kernel/random/boot_id", O_RDONLY, 0);
    int error = fd < 0 ? fd : dio_fs_read(fd, boot_id, &size, 0);
    dio_fs_close(&fd);
    return error ? 0 : dio_checksum(boot_id, size);
}

#include "store/targets.h"

#include "base/checksum.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "store/durable_names.h"
#include "store/path.h"
#include "store/semaphore.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void dio_targets_init(struct dio_targets *targets, atomic_uint_fast64_t *progress)
{
    *targets = (struct dio_targets){
        .semaphores = -1,
        .progress = progress,
        .limiter = {.target_count = 1, .next_target = (uint32_t)dio_random_u64()},
    };
    pthread_mutex_init(&targets->lock, NULL);
    pthread_cond_init(&targets->permit_ended, NULL);
}

void dio_targets_close(struct dio_targets *targets)
{
    for (size_t i = 0; i < targets->count; i++)
        free(targets->homes[i]);
    dio_fs_close(&targets->semaphores);
}

static int sync_directory(const char *path)
{
    int directory = dio_fs_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);
    int error = directory < 0 ? directory : dio_sync_names_anywhere(directory);
    dio_fs_close(&directory);
    return error;
}

static int restrict_home(const char *home)
{
    int fd = dio_fs_open(AT_FDCWD, home, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0)
        return fd == -EACCES ? 0 : fd;
    dio_path_forbid_listing(fd);
    dio_fs_close(&fd);
    return 0;
}

/* A file system that is unmounted later takes `home` along, so nothing lands beneath it. Touching
 * it shows that it can be written to. */
static int make_home(int root, const char *target, const char *home)
{
    int error = dio_fs_make_directory(AT_FDCWD, home, 0777);
    if (error == -EEXIST)
        error = dio_fs_set_times(AT_FDCWD, home, NULL);
    error = error ? error : restrict_home(home);
    error = error ? error : sync_directory(target);
    return error ? error : dio_path_register_target(root, home);
}

/* A lost home is never made again: its files would pass for deleted in the new, empty one, and a
 * restart would go back. A home is made before it is registered, so this asks in the other order.
 */
static bool is_unusable(int root, const char *home)
{
    int error = dio_path_check_target(root, home);
    if (error)
        return error == -EINVAL;
    if (!dio_fs_is_gone(dio_fs_status(AT_FDCWD, home, DIO_FS_FRESH, &(struct dio_file_status){0})))
        return false;
    dio_log("%s is not there, so its files are missing; is the target mounted?", home);
    return true;
}

static int choose_home(int root, const char *target, const char *name, char home[PATH_MAX])
{
    const int room = PATH_MAX - DIO_TARGET_ENTRY_BYTES - 1;
    int length = snprintf(home, room, "%s/%s", target, name);
    for (unsigned number = 1; length < room && is_unusable(root, home); number++)
        length = snprintf(home, room, "%s/%s-%u", target, name, number);
    return length < room ? 0 : -ENAMETOOLONG;
}

int dio_targets_add(struct dio_targets *targets, int root, const char *path, const char *name)
{
    char target[PATH_MAX], home[PATH_MAX];
    dio_path_make_directories(path);
    int error = dio_fs_resolve(path, target);
    error = error ? error : choose_home(root, target, name, home);
    if (error)
        return dio_fail(error, "cannot open the target %s: %s", path, dio_strerror(error));
    for (size_t i = 0; i < targets->count; i++) {
        if (strcmp(targets->homes[i], home) == 0)
            return dio_fail(-EINVAL, "the target %s is given twice", target);
    }
    targets->homes[targets->count++] =
        memcpy(dio_must_allocate(strlen(home) + 1), home, strlen(home));
    targets->limiter.target_count = (uint32_t)targets->count;
    error = make_home(root, target, home);
    return error ? dio_fail(error, "cannot use the target %s: %s", path, dio_strerror(error)) : 0;
}

uint32_t dio_targets_choose(struct dio_targets *targets)
{
    pthread_mutex_lock(&targets->lock);
    uint32_t target = dio_write_limiter_choose(&targets->limiter);
    pthread_mutex_unlock(&targets->lock);
    return target;
}

/* The link comes first, so that there is never a file that nothing leads to. */
int dio_targets_create(const struct dio_targets *targets, uint32_t target, int parent,
                       const char *entry, mode_t mode)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%016" PRIx64, targets->homes[target], dio_random_u64());
    int error = dio_fs_make_symlink(path, parent, entry);
    if (error)
        return error;
    int fd = dio_fs_open(AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL, mode);
    if (fd < 0) {
        dio_fs_unlink(parent, entry);
        return dio_fs_is_gone(fd) ? DIO_ERROR_NO_TARGET : fd;
    }
    if (!dio_fs_is_gone(dio_fs_status(parent, entry, DIO_FS_FRESH, &(struct dio_file_status){0})))
        return fd;
    dio_fs_close(&fd); /* a successor has cleared up in between */
    dio_fs_unlink(AT_FDCWD, path);
    return -ENOENT;
}

/* Only its owner can open a home. Another user has the sync of the new file itself, which takes the
 * entry along on ext4, XFS, Lustre and NFS. */
int dio_targets_sync_entries(const struct dio_targets *targets, uint32_t target)
{
    int error = targets->count > 0 ? sync_directory(targets->homes[target]) : 0;
    return error == -ENOENT ? DIO_ERROR_NO_TARGET : error == -EACCES ? 0 : error;
}

static uint64_t key_of(const struct dio_targets *targets, uint32_t target)
{
    const char *home = targets->count > 0 ? targets->homes[target] : "";
    return dio_checksum(home, strlen(home));
}

struct dio_permit dio_permit_take(struct dio_targets *targets, uint32_t target)
{
    if (!dio_targets_are_limited(targets))
        return (struct dio_permit){target, -1};
    pthread_mutex_lock(&targets->lock);
    struct dio_ticket ticket = dio_write_limiter_ask(&targets->limiter, target);
    while (!dio_write_limiter_is_due(&targets->limiter, ticket))
        pthread_cond_wait(&targets->permit_ended, &targets->lock);
    pthread_mutex_unlock(&targets->lock);
    int slot = dio_semaphore_acquire(targets->lease, targets->semaphores, key_of(targets, target),
                                     targets->limiter.writers_max, targets->progress);
    return (struct dio_permit){target, slot};
}

/* For those who wait, a permit that comes back is progress. */
void dio_permit_end(struct dio_targets *targets, struct dio_permit permit)
{
    if (!dio_targets_are_limited(targets))
        return;
    dio_semaphore_release(targets->lease, targets->semaphores, key_of(targets, permit.target),
                          permit.slot);
    ++*targets->progress;
    pthread_mutex_lock(&targets->lock);
    dio_write_limiter_release(&targets->limiter, permit.target);
    pthread_cond_broadcast(&targets->permit_ended);
    pthread_mutex_unlock(&targets->lock);
}

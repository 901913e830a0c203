#include "store/targets.h"

#include "base/checksum.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "store/path.h"
#include "store/semaphore.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
    dio_close(&targets->semaphores);
}

static int sync_directory(const char *path)
{
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int error = directory < 0 ? -errno : dio_path_sync(directory);
    dio_close(&directory);
    return error;
}

/* A file system that is unmounted later takes `home` along, so nothing lands beneath it. Others
 * may not list it: a file whose link lies in a private directory is private by its random name. */
static int make_home(int root, const char *target, const char *home)
{
    if (strlen(home) + DIO_TARGET_ENTRY_BYTES + 1 >= PATH_MAX)
        return -ENAMETOOLONG;
    if ((mkdir(home, 0777) != 0 && errno != EEXIST) || access(home, W_OK | X_OK) != 0)
        return -errno;
    struct stat status;
    if (stat(home, &status) == 0 && status.st_mode & (S_IRGRP | S_IROTH))
        chmod(home, status.st_mode & ALLPERMS & ~(mode_t)(S_IRGRP | S_IROTH));
    int error = sync_directory(target);
    return error ? error : dio_path_register_target(root, home);
}

int dio_targets_add(struct dio_targets *targets, int root, const char *path, const char *home)
{
    char target[PATH_MAX];
    dio_path_make_directories(path);
    if (!realpath(path, target))
        return dio_fail_errno("cannot open the target %s", path);
    char **added = &targets->homes[targets->count++];
    dio_must(asprintf(added, "%s/%s", target, home), "asprintf");
    targets->limiter.target_count = (uint32_t)targets->count;
    for (char **other = targets->homes; other < added; other++) {
        if (strcmp(*other, *added) == 0)
            return dio_fail(-EINVAL, "the target %s is given twice", target);
    }
    int error = make_home(root, target, *added);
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
    if (symlinkat(path, parent, entry) != 0)
        return -errno;
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0) {
        int error = errno == ENOENT ? DIO_ERROR_NO_TARGET : -errno;
        unlinkat(parent, entry, 0);
        return error;
    }
    if (faccessat(parent, entry, F_OK, 0) == 0 || errno != ENOENT)
        return fd;
    close(fd); /* a successor has cleared up in between */
    unlink(path);
    return -ENOENT;
}

int dio_targets_sync_entries(const struct dio_targets *targets, uint32_t target)
{
    int error = targets->count > 0 ? sync_directory(targets->homes[target]) : 0;
    return error == -ENOENT ? DIO_ERROR_NO_TARGET : error;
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
    const char *home = targets->count > 0 ? targets->homes[target] : "";
    int slot = dio_semaphore_acquire(targets->semaphores, dio_checksum(home, strlen(home)),
                                     targets->limiter.writers_max, targets->progress);
    return (struct dio_permit){target, slot};
}

/* For those who wait, a permit that comes back is progress. */
void dio_permit_end(struct dio_targets *targets, struct dio_permit permit)
{
    if (!dio_targets_are_limited(targets))
        return;
    dio_semaphore_release(permit.slot);
    ++*targets->progress;
    pthread_mutex_lock(&targets->lock);
    dio_write_limiter_release(&targets->limiter, permit.target);
    pthread_cond_broadcast(&targets->permit_ended);
    pthread_mutex_unlock(&targets->lock);
}

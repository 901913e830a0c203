#include "net/contact_lock.h"

#include "base/background.h"
#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define RENEWAL_NS DIO_SECOND_NS
#define LIFE_NS (8 * DIO_SECOND_NS)

/* A thousand servers may be waiting, and one directory answers them all. */
#define PAUSE_MIN_NS (4 * DIO_MILLISECOND_NS)
#define PAUSE_MAX_NS (500 * DIO_MILLISECOND_NS)

#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

struct dio_contact_lock {
    const char *contact_path;
    char path[PATH_MAX];
    char draft_name[2 * sizeof(uint64_t) + 1];
    int directory, draft;
    struct dio_background renewal;
};

/* Another's draft, as it has looked since `since_ns`. */
struct sighting {
    char name[NAME_MAX + 1];
    struct statx_timestamp modified;
    uint64_t since_ns;
};

static const char *first_entry(DIR *listing)
{
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry->d_name;
    }
    return NULL;
}

/* Gives -EAGAIN while the draft's holder may be alive. */
static int evict_if_still(int directory, const char *name, struct sighting *last)
{
    uint64_t now_ns = dio_now_ns(); /* before the look, which may stall */
    struct statx status;
    if (statx(directory, name, AT_STATX_FORCE_SYNC | AT_SYMLINK_NOFOLLOW, STATX_MTIME, &status))
        return -errno;
    if (strcmp(name, last->name) != 0 || status.stx_mtime.tv_sec != last->modified.tv_sec ||
        status.stx_mtime.tv_nsec != last->modified.tv_nsec) {
        *last = (struct sighting){.modified = status.stx_mtime, .since_ns = dio_now_ns()};
        snprintf(last->name, sizeof last->name, "%s", name);
    }
    if (now_ns < last->since_ns + LIFE_NS)
        return -EAGAIN;
    return unlinkat(directory, name, 0) == 0 ? 0 : -errno;
}

/* Gives 0 if the lock looks free, and -EAGAIN if it looks held. */
static int watch_holder(const char *path, struct sighting *last)
{
    dio_refresh_directory(path);
    int directory = open(path, DIRECTORY_FLAGS);
    if (directory < 0 && errno == ENOTDIR) /* a plain file of that name is nobody's lock */
        return unlink(path) == 0 || errno == ENOENT || errno == EISDIR ? 0 : -errno;
    DIR *listing = directory >= 0 ? fdopendir(directory) : NULL;
    int error = listing ? 0 : -errno;
    if (listing) {
        const char *name = first_entry(listing);
        error = name ? evict_if_still(directory, name, last) : 0;
        closedir(listing);
    } else {
        dio_close(&directory);
    }
    return error == -ENOENT || error == -ESTALE ? 0 : error;
}

/* The draft is closed first, for NFS would keep an open one under another name. */
static void discard(struct dio_contact_lock *lock, const char *directory_path)
{
    dio_close(&lock->draft);
    unlinkat(lock->directory, lock->draft_name, 0);
    dio_close(&lock->directory);
    rmdir(directory_path); /* fails if it has become another's */
}

/* Gives -EAGAIN if another was first. */
static int try_to_take(struct dio_contact_lock *lock)
{
    char own_path[sizeof lock->path + sizeof lock->draft_name];
    snprintf(lock->draft_name, sizeof lock->draft_name, "%016" PRIx64, dio_random_u64());
    snprintf(own_path, sizeof own_path, "%s.%s", lock->path, lock->draft_name);
    if (mkdir(own_path, 0700) != 0)
        return -errno;
    lock->directory = open(own_path, DIRECTORY_FLAGS);
    if (lock->directory >= 0)
        lock->draft = openat(lock->directory, lock->draft_name,
                             O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (lock->draft >= 0 && rename(own_path, lock->path) == 0)
        return 0;
    int error = -errno;
    discard(lock, own_path);
    return error == -ENOTEMPTY || error == -EEXIST || error == -ESTALE ? -EAGAIN : error;
}

static int take(struct dio_contact_lock *lock)
{
    struct sighting holder = {0};
    for (uint64_t pause_ns = PAUSE_MIN_NS;; pause_ns = dio_min(2 * pause_ns, PAUSE_MAX_NS)) {
        int error = watch_holder(lock->path, &holder);
        error = error ? error : try_to_take(lock);
        if (error != -EAGAIN)
            return error;
        dio_sleep_until(dio_now_ns() + dio_random_u64() % pause_ns);
    }
}

static struct dio_next_round renew(void *context, bool is_last)
{
    const struct dio_contact_lock *lock = context;
    if (!is_last)
        utimensat(lock->directory, lock->draft_name, NULL, AT_SYMLINK_NOFOLLOW);
    uint64_t due_ns = dio_now_ns() + RENEWAL_NS;
    return (struct dio_next_round){due_ns, due_ns};
}

int dio_contact_lock(const char *path, struct dio_contact_lock **result)
{
    struct dio_contact_lock *lock = dio_must_allocate(sizeof *lock);
    *lock = (struct dio_contact_lock){path, .directory = -1, .draft = -1};
    bool fits = (size_t)snprintf(lock->path, sizeof lock->path, "%s.lock", path) < PATH_MAX;
    int error = fits ? take(lock) : -ENAMETOOLONG;
    *result = error ? NULL : lock;
    if (error) {
        free(lock);
        return dio_fail(error, "cannot write beside the contact file %s: %s", path,
                        dio_strerror(error));
    }
    dio_background_start(&lock->renewal, "contact-lock", renew, lock);
    return 0;
}

static int replace_file(struct dio_contact_lock *lock, const struct dio_contact *contact)
{
    int error = dio_contact_write(lock->draft, contact);
    if (error)
        return error;
    if (fsync(lock->draft) != 0)
        return -errno;
    dio_close(&lock->draft);
    return renameat(lock->directory, lock->draft_name, AT_FDCWD, lock->contact_path) ? -errno : 0;
}

/* Touching the draft shows that the lock is still held, and keeps it for another life. */
static int remove_file(const struct dio_contact_lock *lock)
{
    if (utimensat(lock->directory, lock->draft_name, NULL, AT_SYMLINK_NOFOLLOW) != 0)
        return -errno;
    return unlink(lock->contact_path) == 0 || errno == ENOENT ? 0 : -errno;
}

int dio_contact_publish(struct dio_contact_lock *lock, const struct dio_contact *contact)
{
    int error = contact->address_count > 0 ? replace_file(lock, contact) : remove_file(lock);
    if (!error)
        return 0;
    return dio_fail(error, "cannot write the contact file %s: %s", lock->contact_path,
                    error == -ENOENT || error == -ESTALE
                        ? "this daemon stood still for so long that another took its lock"
                        : dio_strerror(error));
}

void dio_contact_unlock(struct dio_contact_lock *lock)
{
    if (!lock)
        return;
    dio_background_finish(&lock->renewal);
    discard(lock, lock->path);
    free(lock);
}

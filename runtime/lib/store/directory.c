#include "store/directory.h"

#include "base/checksum.h"
#include "base/error.h"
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

#define IDENTITY_PATH DIO_RESERVED_PREFIX "/identity"
#define SEGMENTS_PATH DIO_RESERVED_PREFIX "/commits/"
#define FENCES_PATH DIO_RESERVED_PREFIX "/fences/"
#define JOURNALS_PATH DIO_RESERVED_PREFIX "/journals/"

static int open_bookkeeping(int root, const char *path_with_slash)
{
    int directory = dio_path_open_parent(root, path_with_slash, true);
    int error = directory < 0 ? directory
                              : dio_path_sync_parent(root, path_with_slash, true,
                                                     &(struct dio_synced_directories){0});
    if (error)
        dio_close(&directory);
    return error ? error : directory;
}

/* Daemons that start together may each append a line. The first line is the one that counts. */
static int read_identity(struct dio_directory *directory)
{
    char line[18];
    int fd = openat(directory->root, IDENTITY_PATH, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (fd < 0)
        return -errno;
    int error = 0;
    if (lseek(fd, 0, SEEK_END) == 0 && dprintf(fd, "%016" PRIx64 "\n", dio_random_u64()) < 0)
        error = -errno;
    size_t size = sizeof line - 1;
    error = error ? error : dio_read_at(fd, line, &size, 0);
    if (!error)
        directory->identity = dio_checksum(line, size);
    close(fd);
    return error;
}

/* A copy of the directory has its identity, but not its inode. */
static int name_home(struct dio_directory *directory)
{
    struct dio_file_status status = {0};
    int error = dio_file_status(directory->root, "", &status);
    directory->trash.root = directory->root;
    snprintf(directory->trash.home, sizeof directory->trash.home,
             DIO_RESERVED_PREFIX "-%016" PRIx64, directory->identity ^ status.inode);
    return error;
}

static int note_inodes(struct dio_directory *directory)
{
    const int opened[] = {directory->root, directory->log.segments, directory->log.fences,
                          directory->journal.directory};
    for (size_t i = 0; i < DIO_COUNT(opened); i++) {
        struct stat status;
        if (opened[i] < 0 || fstat(opened[i], &status) != 0)
            return opened[i] < 0 ? opened[i] : -errno;
        directory->inodes[i] = status.st_ino;
        if (opened[i] == directory->root)
            directory->device = status.st_dev;
    }
    return 0;
}

int dio_directory_open(struct dio_directory *directory, const char *path)
{
    pthread_mutex_init(&directory->reading_back, NULL);
    directory->log = (struct dio_commit_log){.segments = -1, .fences = -1, .segment = -1};
    dio_journal_init(&directory->journal, &directory->trash, -1);
    dio_targets_init(&directory->targets, &directory->progress);

    dio_path_make_directories(path);
    directory->path = realpath(path, NULL);
    directory->root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (!directory->path || directory->root < 0)
        return dio_fail_errno("cannot open the directory %s", path);
    directory->log.segments = open_bookkeeping(directory->root, SEGMENTS_PATH);
    directory->log.fences = open_bookkeeping(directory->root, FENCES_PATH);
    directory->journal.directory = open_bookkeeping(directory->root, JOURNALS_PATH);
    directory->has_links = dio_path_has_targets(directory->root);
    int error = note_inodes(directory);
    error = error ? error : read_identity(directory);
    error = error ? error : name_home(directory);
    return error ? dio_fail(error, "cannot write in %s: %s", path, dio_strerror(error)) : 0;
}

/* An inode that is held open cannot have been reused. A fault is no sign of a move: it is left for
 * the next call on the directory to report. */
static bool leads_to(int from, const char *path, ino_t inode, const dev_t *device)
{
    struct stat status;
    if (fstatat(from, path, &status, 0) != 0)
        return errno != ENOENT && errno != ENOTDIR && errno != ESTALE;
    return status.st_ino == inode && (!device || status.st_dev == *device);
}

bool dio_directory_is_at(const struct dio_directory *directory, const char *path)
{
    const ino_t *inodes = directory->inodes;
    return leads_to(AT_FDCWD, path, inodes[0], &directory->device) &&
           leads_to(directory->root, SEGMENTS_PATH, inodes[1], NULL) &&
           leads_to(directory->root, FENCES_PATH, inodes[2], NULL) &&
           leads_to(directory->root, JOURNALS_PATH, inodes[3], NULL);
}

int dio_directory_manage(struct dio_directory *directory, const char *const *targets, size_t count,
                         uint32_t writers_max)
{
    int semaphores = dio_path_open_parent(directory->root, DIO_RESERVED_PREFIX "/seats/", true);
    if (semaphores < 0)
        return dio_fail(semaphores, "cannot write in %s: %s", directory->path,
                        dio_strerror(semaphores));
    directory->targets.semaphores = semaphores;
    directory->targets.limiter.writers_max = writers_max;
    if (count > 0)
        directory->has_links = true;
    int error = 0;
    for (size_t i = 0; i < count && !error; i++)
        error = dio_targets_add(&directory->targets, directory->root, targets[i],
                                directory->trash.home);
    return error;
}

void dio_directory_close(struct dio_directory *directory)
{
    if (directory->log.segment >= 0)
        fdatasync(directory->log.segment);
    dio_close(&directory->log.segment);
    dio_close(&directory->log.segments);
    dio_close(&directory->log.fences);
    dio_journal_close(&directory->journal);
    dio_targets_close(&directory->targets);
    if (directory->sync_pool)
        dio_thread_pool_destroy(directory->sync_pool);
    dio_close(&directory->root);
    free(directory->path);
}

#include "store/directory.h"

#include "base/checksum.h"
#include "base/error.h"
#include "base/system.h"
#include "store/commit_log.h"
#include "store/fence.h"
#include "store/hidden_names.h"
#include "store/semaphore.h"

#include <inttypes.h>
#include <stdio.h>

#define IDENTITY_PATH DIO_RESERVED_PREFIX "/identity"
#define FENCES_PATH DIO_RESERVED_PREFIX "/fences/"
#define IDENTITY_BYTES 17

static int read_identity(struct dio_directory *directory)
{
    struct dio_loaded line;
    int error = dio_load(directory->root, IDENTITY_PATH, 0, IDENTITY_BYTES, &line);
    if (!error)
        directory->identity =
            dio_checksum(line.bytes ? line.bytes : (const uint8_t *)"", line.size);
    free(line.bytes);
    return error;
}

/* Of daemons that start together, one gets to link its proposal. A file system without links is
 * nobody's to share. */
static int propose_identity(int root, enum dio_fs_kind kind)
{
    char line[IDENTITY_BYTES + 1], proposal[sizeof IDENTITY_PATH + IDENTITY_BYTES];
    snprintf(line, sizeof line, "%016" PRIx64 "\n", dio_random_u64());
    snprintf(proposal, sizeof proposal, IDENTITY_PATH "-%.16s", line);
    int fd = dio_fs_open(root, proposal, O_WRONLY | O_CREAT | O_EXCL, 0666);
    int error = fd < 0 ? fd : dio_fs_write(fd, line, IDENTITY_BYTES, 0);
    error = error ? error : dio_fs_sync(fd);
    dio_fs_close(&fd);
    error = error ? error : dio_fs_link(root, proposal, root, IDENTITY_PATH);
    if (error == -EPERM || error == -EOPNOTSUPP)
        error = dio_fs_rename(root, proposal, root, IDENTITY_PATH);
    dio_fs_unlink(root, proposal);
    dio_path_refresh(root, DIO_RESERVED_PREFIX, kind);
    return error == -EEXIST ? 0 : error;
}

/* A copy of the directory has its identity, but not its inode. */
static int settle_identity(struct dio_directory *directory, uint64_t root_inode)
{
    int error = read_identity(directory);
    if (error == -ENOENT && !(error = propose_identity(directory->root, directory->kind)))
        error = read_identity(directory);
    directory->trash.root = directory->root;
    snprintf(directory->trash.home, sizeof directory->trash.home,
             DIO_RESERVED_PREFIX "-%016" PRIx64, directory->identity ^ root_inode);
    return error;
}

static int open_for_writing(struct dio_directory *directory, const struct dio_file_status *root)
{
    directory->fences = dio_path_open_parent(directory->root, FENCES_PATH, true);
    int error = directory->fences < 0 ? directory->fences : settle_identity(directory, root->inode);
    error = error ? error : dio_path_sync_ancestors(directory->root, FENCES_PATH);
    error = error ? error : dio_fs_status(directory->fences, "", 0, &directory->landmark);
    error = error ? error : dio_lease_begin(directory->root, &directory->lease);
    if (error)
        return error;
    struct dio_file_status sample = {.mode = DEFFILEMODE}; /* in doubt, everyone reads the log */
    dio_lease_status(directory->lease, &sample);
    directory->catalog.folders.log_mode = sample.mode;
    directory->catalog.folders.log_group = sample.group;
    directory->journal = dio_journal_create(directory->root, directory->lease);
    directory->targets.lease = directory->lease;
    directory->has_links = dio_path_has_targets(directory->root);
    directory->catalog.may_write = true;
    return 0;
}

static int note_entry(void *context, const char *entry)
{
    (void)context;
    (void)entry;
    return 1;
}

/* An archive, another user's directory or a full one still serves a restart. An empty one is more
 * likely a mistake. */
static bool is_worth_reading(const struct dio_directory *directory, int refusal)
{
    return (refusal == -EROFS || refusal == -EACCES || refusal == -EPERM || refusal == -ENOSPC ||
            refusal == -EDQUOT) &&
           dio_fs_list(directory->root, "", note_entry, NULL) == 1;
}

int dio_directory_open(struct dio_directory *directory, const char *path)
{
    *directory = (struct dio_directory){-1, path, .fences = -1};
    dio_group_commit_init(&directory->looks);
    pthread_mutex_init(&directory->reading_back, NULL);
    dio_targets_init(&directory->targets, &directory->progress);
    dio_path_make_directories(path);
    directory->path = dio_must_allocate(PATH_MAX);
    struct dio_file_status root;
    int error = dio_fs_resolve(path, directory->path);
    directory->root = error ? error : dio_fs_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);
    if (directory->root < 0)
        return dio_fail(directory->root, "cannot open the directory %s: %s", path,
                        dio_strerror(directory->root));
    dio_catalog_init(&directory->catalog, directory->root, path);
    directory->kind = directory->catalog.kind;
    dio_appender_init(&directory->log,
                      (struct dio_appender_place){DIO_LOG_SEGMENT, path, DIO_LOG_PATH,
                                                  directory->root, directory->kind});
    error = dio_fs_status(directory->root, "", 0, &root);
    error = error ? error : open_for_writing(directory, &root);
    if (error && !is_worth_reading(directory, error))
        return dio_fail(error, "cannot write in %s: %s", path, dio_strerror(error));
    if (error) {
        directory->refusal = error;
        directory->landmark = root;
        if (read_identity(directory) != 0)
            directory->identity = dio_checksum(&root.inode, sizeof root.inode);
    }
    return 0;
}

/* An inode that is held open cannot have been reused. A fault is no sign of a move: it is left for
 * the next call on the directory to report. */
static int look(void *context, struct dio_cargo cargo)
{
    (void)cargo;
    const struct dio_directory *directory = context;
    struct dio_file_status status;
    int error = dio_path_status_from(directory->given_path, directory->refusal ? "" : FENCES_PATH,
                                     0, &status);
    if (error)
        return dio_fs_is_gone(error) || error == -ENOTDIR ? -ESTALE : 1;
    if (status.inode != directory->landmark.inode || status.device != directory->landmark.device)
        return -ESTALE;
    return dio_may_have_fences(&status);
}

int dio_directory_look(struct dio_directory *directory)
{
    return dio_group_commit(&directory->looks, look, directory, (struct dio_cargo){0});
}

int dio_directory_manage(struct dio_directory *directory, const char *const *targets, size_t count,
                         uint32_t writers_max)
{
    int semaphores = dio_path_open_parent(directory->root, DIO_SEMAPHORES, true);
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
    dio_appender_close(&directory->log);
    if (directory->journal)
        dio_journal_close(directory->journal);
    dio_targets_close(&directory->targets);
    if (directory->lease)
        dio_lease_end(directory->lease);
    dio_fs_close(&directory->fences);
    if (directory->root >= 0)
        dio_catalog_close(&directory->catalog);
    free(directory->path);
}

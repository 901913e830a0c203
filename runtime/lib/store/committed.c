/* Opening a committed file. */
#include "store/committed.h"

#include "base/clock.h"
#include "base/error.h"
#include "store/committed_private.h"
#include "store/completion.h"
#include "store/identify.h"
#include "store/survey.h"

#include <inttypes.h>
#include <stdio.h>

int dio_committed_explain(int error)
{
    switch (error) {
    case -ENOENT:
    case -ENOTDIR:
        return dio_fail(-ENOENT, "no such file at the destination");
    case -ELOOP:
        return dio_fail(error, "the name passes through a symbolic link");
    case DIO_ERROR_NO_TARGET:
        return dio_fail(error, "the target that holds it is missing");
    case -EISDIR:
        return dio_fail(error, "it is a directory");
    case -ENXIO:
    case -EINVAL:
        return dio_fail(-EINVAL, "it is not a regular file");
    case -ESTALE:
        return dio_fail(error, "it was replaced or removed while it was being read");
    case -ENODATA:
        return dio_fail(error, DIO_NO_CHECKSUMS);
    default:
        return dio_fail(error, "cannot read it at the destination: %s", dio_strerror(error));
    }
}

bool dio_is_not_in_place(int error)
{
    return error == -ENOENT || error == -ELOOP || error == -EISDIR || error == -EINVAL ||
           error == -ENODATA || error == -EBADMSG;
}

/* Without O_NONBLOCK a FIFO would wait for a writer. A file that has gone to tape is worth it. */
static int open_file(int root, int parent, const char *name, struct dio_committed *file)
{
    *file = (struct dio_committed){dio_path_open_file(root, parent, dio_path_last_part(name),
                                                      O_RDONLY | O_NONBLOCK | O_NOCTTY)};
    int error = file->fd < 0 ? file->fd : dio_fs_status(file->fd, "", 0, &file->status);
    if (error)
        return dio_fs_is_gone(error) ? -ENOENT : error;
    if (!S_ISREG(file->status.mode))
        return S_ISDIR(file->status.mode) ? -EISDIR : -EINVAL;
    dio_fs_advise(file->fd, DIO_FS_MAY_WAIT, 0, 0);
    file->opened_ns = dio_now_ns();
    return 0;
}

static int conclude(int error, const char *name, struct dio_committed *file)
{
    uint64_t committed_bytes = file->seal.provenance.size_bytes;
    if (error)
        error = dio_committed_explain(error);
    else if (file->status.size_bytes != committed_bytes)
        error =
            dio_fail(-EBADMSG, "damaged: it has %" PRIu64 " bytes, but %" PRIu64 " were committed",
                     file->status.size_bytes, committed_bytes);
    if (error) {
        dio_fs_close(&file->fd);
        return error;
    }
    file->name = memcpy(dio_must_allocate(strlen(name) + 1), name, strlen(name));
    file->direct_fd = DIO_NOT_OPENED;
    pthread_mutex_init(&file->opening, NULL);
    pthread_mutex_init(&file->lock, NULL);
    return 0;
}

int dio_committed_open_in(struct dio_catalog *catalog, int parent, const char *name,
                          struct dio_seals seals, uint64_t walk_began_ns,
                          struct dio_committed *file)
{
    int error = open_file(catalog->root, parent, name, file);
    error = error ? error : dio_identify(catalog, parent, name, seals, walk_began_ns, file);
    return conclude(error, name, file);
}

/* Finding the directory, opening the file in it and reading its step's records. */
struct opening {
    struct dio_catalog *catalog;
    const char *name;
    struct dio_committed *file;
    struct dio_folder *recalled, *folder;
    struct dio_survey *survey;
    uint64_t rank;
    int folder_error, file_error, survey_error;
};

static void find_folder(struct opening *opening)
{
    opening->folder_error = dio_folder_find(&opening->catalog->folders, opening->name,
                                            DIO_FOLDER_READ, &opening->folder);
}

static void open_beneath(struct opening *opening, const struct dio_folder *folder)
{
    dio_fs_close(&opening->file->fd);
    opening->file_error =
        open_file(opening->catalog->root, folder->fd, opening->name, opening->file);
}

static void read_records(struct opening *opening)
{
    struct dio_step_name parsed;
    if (!dio_parse_part_name(opening->name, &parsed))
        return;
    char series[DIO_NAME_MAX_BYTES + 1];
    snprintf(series, sizeof series, "%.*s", (int)parsed.series_length, opening->name);
    opening->rank = parsed.rank;
    dio_survey_release(&opening->survey);
    opening->survey_error = dio_survey_take(opening->catalog, series, parsed.step,
                                            DIO_SURVEY_RECORDS, &opening->survey);
}

static int take_step(void *context, size_t index)
{
    struct opening *opening = context;
    if (index == 0)
        open_beneath(opening, opening->recalled);
    else if (index == 1)
        find_folder(opening);
    else
        read_records(opening);
    return 0;
}

static int identify(const struct opening *opening, uint64_t walk_began_ns)
{
    if (opening->folder_error || opening->file_error || opening->survey_error)
        return opening->folder_error ? opening->folder_error
               : opening->file_error ? opening->file_error
                                     : opening->survey_error;
    struct dio_seals seals = {0};
    if (opening->survey)
        seals = dio_manifests_of_rank(&opening->survey->manifests, opening->rank);
    return dio_identify(opening->catalog, opening->folder->fd, opening->name, seals, walk_began_ns,
                        opening->file);
}

/* In the order that is sure to find the file's record, since that precedes its rename. */
static int open_in_order(struct opening *opening, uint64_t walk_began_ns)
{
    dio_folder_release(&opening->folder);
    find_folder(opening);
    if (!opening->folder_error)
        open_beneath(opening, opening->folder);
    if (!opening->folder_error && !opening->file_error)
        read_records(opening);
    return identify(opening, walk_began_ns);
}

/* All at once, on the guess that nothing has changed. NFS may answer an open from what it has
 * cached of the directory, so there the look at the directory must come first. */
static bool open_at_once(struct opening *opening, uint64_t walk_began_ns)
{
    struct dio_catalog *catalog = opening->catalog;
    if (catalog->kind == DIO_FS_NFS ||
        !(opening->recalled = dio_folder_recall(&catalog->folders, opening->name)))
        return false;
    bool may_be_part = dio_parse_part_name(opening->name, &(struct dio_step_name){0});
    dio_parallel_for(catalog->parallel, 2 + (size_t)may_be_part, take_step, opening);
    bool is_current = opening->folder == opening->recalled;
    dio_folder_release(&opening->recalled);
    return is_current && identify(opening, walk_began_ns) == 0 &&
           opening->file->status.size_bytes == opening->file->seal.provenance.size_bytes;
}

static bool is_explained(int error, const struct dio_committed *file)
{
    return error ? error != -ENODATA : file->status.size_bytes == file->seal.provenance.size_bytes;
}

/* A part can be cut short, or lose its file in a target, without a change to its directory. The
 * next restart is to look at the step's files, or it would fail in the same way. */
static void distrust_completion(const struct opening *opening, int error)
{
    const struct dio_folder *step = opening->folder;
    if (!opening->catalog->may_write || !step ||
        !dio_parse_part_name(opening->name, &(struct dio_step_name){0}))
        return;
    bool is_lost = error == -ENOENT || error == DIO_ERROR_NO_TARGET
                       ? dio_path_exists(step->fd, dio_path_last_part(opening->name))
                       : !error && !is_explained(error, opening->file);
    if (is_lost)
        dio_completion_withdraw(step->fd, opening->catalog->kind);
}

/* Before a file is called damaged or unknown it gets a second look. Its record may have been pruned
 * since it was opened, or the index may know its inode only from an earlier file. */
int dio_committed_open(struct dio_catalog *catalog, const char *name, uint64_t walk_began_ns,
                       struct dio_committed *file)
{
    *file = (struct dio_committed){.fd = -1};
    struct opening opening = {catalog, name, file};
    int error = open_at_once(&opening, walk_began_ns) ? 0 : open_in_order(&opening, walk_began_ns);
    if (walk_began_ns == DIO_NEVER && !is_explained(error, file)) {
        dio_log_index_outdate(&catalog->log);
        error = open_in_order(&opening, walk_began_ns);
    }
    distrust_completion(&opening, error);
    dio_survey_release(&opening.survey);
    dio_folder_release(&opening.folder);
    return conclude(error, name, file);
}

int dio_committed_identify_anew(struct dio_catalog *catalog, const struct dio_committed *file,
                                struct dio_seal *seal)
{
    dio_log_index_outdate(&catalog->log);
    struct dio_committed now = {.fd = -1};
    struct opening opening = {catalog, file->name, &now};
    int error = open_in_order(&opening, DIO_NEVER);
    dio_survey_release(&opening.survey);
    dio_folder_release(&opening.folder);
    dio_fs_close(&now.fd);
    *seal = now.seal;
    if (error)
        return dio_is_not_in_place(error) && error != -ENODATA ? -ESTALE : error;
    return dio_seal_version(seal) == dio_seal_version(&file->seal) ? 0 : -ESTALE;
}

void dio_committed_close(struct dio_committed *file)
{
    dio_fs_close(&file->fd);
    if (file->name)
        dio_fs_close(&file->direct_fd);
    free(file->name);
    free(file->chunk);
    free(file->checksums);
    file->name = NULL;
    file->chunk = NULL;
    file->checksums = NULL;
}

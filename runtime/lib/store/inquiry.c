#include "store/inquiry.h"

#include "base/clock.h"
#include "store/fence.h"
#include "store/identify.h"
#include "store/retention.h"

#include <stdio.h>

/* The stream's sealed records. */
struct findings {
    DIO_ARRAY(struct dio_seal) seals;
    char name[DIO_NAME_MAX_BYTES + 1];
};

static int search_log(struct dio_log_index *log, struct dio_stream_id stream,
                      struct findings *found)
{
    int error = dio_log_index_lock(log, dio_now_ns());
    if (error)
        return error;
    for (const struct dio_log_entry *entry = dio_log_by_stream(log, stream); entry;
         entry = dio_log_next(entry, DIO_BY_STREAM)) {
        if (entry->name) {
            dio_array_add(&found->seals, entry->seal);
            snprintf(found->name, sizeof found->name, "%s", entry->name);
        }
    }
    dio_log_index_unlock(log);
    return 0;
}

static int search_manifests(struct dio_catalog *catalog, const char *name, uint64_t rank,
                            struct dio_stream_id stream, struct findings *found)
{
    struct dio_folder *folder;
    struct dio_manifests manifests = {0};
    int error = dio_folder_find(&catalog->folders, name, DIO_FOLDER_READ, &folder);
    error = error ? error : dio_manifests_read(catalog, folder->fd, false, &manifests);
    struct dio_seals seals = dio_manifests_of_rank(&manifests, rank);
    for (size_t i = 0; i < seals.count; i++) {
        if (dio_same_stream(seals.items[i].provenance.stream, stream))
            dio_array_add(&found->seals, seals.items[i]);
    }
    snprintf(found->name, sizeof found->name, "%s", name);
    dio_manifests_free(&manifests);
    dio_folder_release(&folder);
    return error == -ENOENT || error == -ENOTDIR ? 0 : error;
}

bool dio_may_be_sealed(struct dio_catalog *catalog, const char *name, struct dio_stream_id stream)
{
    struct findings found = {0};
    struct dio_step_name part;
    int error = search_log(&catalog->log, stream, &found);
    if (!error && dio_parse_part_name(name, &part))
        error = search_manifests(catalog, name, part.rank, stream, &found);
    free(found.seals.items);
    return error || found.seals.count > 0;
}

static bool has_partial(struct dio_catalog *catalog, const struct dio_file *file, uint32_t epoch)
{
    struct dio_folder *folder;
    bool exists = dio_folder_find(&catalog->folders, file->name, DIO_FOLDER_READ, &folder) == 0 &&
                  dio_path_exists(folder->fd, dio_partial_name(dio_in_epoch(file->id, epoch)).text);
    dio_folder_release(&folder);
    return exists;
}

/* A part has no inode on record, so its bytes must tell. If they are an older version's that was
 * just the same, that is as good, once they are synced. */
static bool has_name(struct dio_catalog *catalog, const char *name, const struct dio_seal *seal)
{
    struct dio_folder *folder;
    int error = dio_folder_find(&catalog->folders, name, DIO_FOLDER_READ, &folder);
    int fd = error ? error
                   : dio_path_open_file(catalog->root, folder->fd, dio_path_last_part(name),
                                        O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct dio_file_status status;
    bool is_it =
        fd >= 0 && dio_fs_status(fd, "", DIO_FS_FRESH, &status) == 0 && S_ISREG(status.mode) &&
        status.size_bytes == seal->provenance.size_bytes &&
        (seal->in_log ? status.inode == seal->file.inode && status.birth_ns == seal->file.birth_ns
                      : dio_is_as_sealed(catalog, folder->fd, fd, seal) && dio_fs_sync(fd) == 0);
    dio_fs_close(&fd);
    dio_folder_release(&folder);
    return is_it;
}

static bool is_same_file(struct dio_file_id a, struct dio_file_id b)
{
    return a.inode == b.inode && a.birth_ns == b.birth_ns;
}

/* Whether the name has the file that it had at the seal, or none as then. */
static bool is_name_as_sealed(struct dio_catalog *catalog, const char *name,
                              const struct dio_seal *seal)
{
    struct dio_file_status holder = {0};
    dio_path_status(catalog->root, name, &holder);
    return is_same_file((struct dio_file_id){holder.inode, holder.birth_ns}, seal->replaced);
}

/* Whether a later commit found the file under the name. */
static bool was_replaced(struct dio_log_index *log, const char *name, const struct dio_seal *seal)
{
    if (dio_log_index_lock(log, 0) != 0)
        return false;
    const struct dio_log_entry *entry = dio_log_by_name(log, name);
    while (entry && !(is_same_file(entry->seal.replaced, seal->file) &&
                      entry->seal.provenance.stream.client != seal->provenance.stream.client))
        entry = dio_log_next(entry, DIO_BY_NAME);
    dio_log_index_unlock(log);
    return entry != NULL;
}

/* A missing partial file proves nothing: it may have been swept away, or its entry lost in a power
 * cut. A rename is believed only on a record, or on finding the very file under its name. The
 * stream is written again only if nothing has happened to the name; or else its rename fails. */
static enum dio_adoption weigh(struct dio_catalog *catalog, const struct dio_file *file,
                               const char *name, const struct dio_seal *seal)
{
    if (seal->is_confirmed)
        return DIO_ADOPTED_CONFIRMED;
    if (has_partial(catalog, file, seal->provenance.stream.epoch))
        return DIO_ADOPTED_SEALED;
    if (has_name(catalog, name, seal))
        return DIO_ADOPTED_NAMED;
    if (!seal->in_log || is_name_as_sealed(catalog, name, seal))
        return DIO_ADOPTED_NOTHING;
    return was_replaced(&catalog->log, name, seal) ? DIO_ADOPTED_CONFIRMED : DIO_ADOPTED_SEALED;
}

/* --keep takes a step's records with it. A part whose acknowledged bytes have gone, and whose place
 * later steps have taken, has either been pruned or would be. */
static bool has_been_pruned(struct dio_directory *directory, const struct dio_file *file)
{
    const struct dio_partial *partial = file->storage;
    struct dio_catalog *catalog = &directory->catalog;
    if (!directory->keep_steps || !partial->is_part || file->open.position == 0 ||
        has_partial(catalog, file, file->open.partial_epoch))
        return false;
    char series[DIO_NAME_MAX_BYTES + 1];
    snprintf(series, sizeof series, "%.*s", (int)partial->step.series_length, file->name);
    return dio_retention_has_passed(&(struct dio_retention){directory, directory->keep_steps},
                                    series, partial->step.step,
                                    (struct dio_provenance){file->id, file->open.writer});
}

static void adopt(struct dio_partial *partial, enum dio_adoption adoption, uint32_t epoch,
                  const char *name)
{
    if (!adoption || adoption < partial->adoption ||
        (adoption == partial->adoption && epoch < partial->adopted_epoch))
        return;
    free(partial->adopted_name);
    partial->adopted_name = memcpy(dio_must_allocate(strlen(name) + 1), name, strlen(name));
    partial->adoption = adoption;
    partial->adopted_epoch = epoch;
}

int dio_inquire(struct dio_directory *directory, struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    struct dio_catalog *catalog = &directory->catalog;
    struct findings found = {0};
    int error = partial->is_part
                    ? search_manifests(catalog, file->name, partial->step.rank, file->id, &found)
                    : search_log(&catalog->log, file->id, &found);
    for (size_t i = 0; i < found.seals.count && !error; i++) {
        const struct dio_seal *seal = &found.seals.items[i];
        adopt(partial, weigh(catalog, file, found.name, seal), seal->provenance.stream.epoch,
              found.name);
    }
    if (!error && found.seals.count == 0 && has_been_pruned(directory, file))
        adopt(partial, DIO_ADOPTED_CONFIRMED, file->id.epoch, file->name);
    free(found.seals.items);
    return error;
}

int dio_investigate(struct dio_directory *directory, struct dio_file *file)
{
    int error = dio_fence_raise(directory->fences, file->id);
    error = error ? error : dio_fence_check(directory->fences, directory->kind, file->id);
    return error ? error : dio_inquire(directory, file);
}

#include "store/publish.h"

#include "base/checksum.h"
#include "store/fence.h"
#include "store/inquiry.h"
#include "store/manifests.h"
#include "store/metadata.h"
#include "store/semaphore.h"

#define NAME_SEMAPHORES 64

/* Sealing. */

static int find_final_folder(struct dio_directory *directory, struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    dio_folder_release(&partial->final_folder);
    return dio_folder_find(&directory->catalog.folders, file->final_name, DIO_FOLDER_WRITE,
                           &partial->final_folder);
}

static bool has_manifests(const struct dio_folder *folder)
{
    struct dio_step_listing listing;
    bool has_any = dio_step_list(folder->fd, &listing) == 0 && listing.manifests.count > 0;
    dio_step_listing_free(&listing);
    return has_any;
}

/* The log knows a file by its inode, so that it may be renamed. */
static int describe_plain(struct dio_directory *directory, struct dio_file *file,
                          struct dio_record *record)
{
    struct dio_partial *partial = file->storage;
    struct dio_file_status own, holder;
    int error = dio_fs_status(partial->open.fd, "", 0, &own);
    error = error ? error : find_final_folder(directory, file);
    error = error ? error
                  : dio_check_final_name(directory, partial->final_folder->fd, file->final_name,
                                         &holder);
    if (error)
        return error;
    record->file = (struct dio_file_id){own.inode, own.birth_ns};
    partial->has_hidden_name = dio_folder_hides(partial->final_folder, &own);
    if (holder.links == 1)
        record->replaced = (struct dio_file_id){holder.inode, holder.birth_ns};
    partial->in_manifest = dio_parse_part_name(file->final_name, &(struct dio_step_name){0}) &&
                           holder.links > 0 && has_manifests(partial->final_folder);
    return 0;
}

/* A copy may replace a later run's part with the same bytes, so only its inode tells them apart. */
static int describe_copy(const struct dio_partial *partial, struct dio_record *record)
{
    struct dio_file_status own;
    int error = dio_fs_status(partial->open.fd, "", 0, &own);
    if (!error)
        record->file = (struct dio_file_id){own.inode, own.birth_ns};
    return error;
}

/* A part's manifest is beside it, and appending shows that their directory is still in place. */
static void describe_part(struct dio_file *file, struct dio_record *record)
{
    struct dio_partial *partial = file->storage;
    partial->final_folder = partial->open.folder;
    partial->final_folder->cached.users++;
    partial->in_manifest = true;
    record->writer.run_order = partial->run_order;
    record->has_outline = dio_ending_is_final(&partial->ending, &file->commit);
    record->outline = partial->ending.outline;
    record->outline_bytes = partial->ending.outline_bytes;
}

/* Whoever may read a copied part may restart from it. The log would also give away names. */
static bool has_private_record(const struct dio_file *file)
{
    const struct dio_partial *partial = file->storage;
    const struct dio_metadata *metadata = &file->open.metadata;
    const mode_t readable = S_IRGRP | S_IROTH;
    return metadata->has_mode && !(partial->is_part && (metadata->mode & readable) == readable);
}

static int append(struct dio_directory *directory, const struct dio_file *file,
                  struct dio_record record)
{
    const struct dio_partial *partial = file->storage;
    bool is_private = has_private_record(file);
    int error = partial->is_part ? 0
                                 : dio_appender_add(&directory->log, record,
                                                    is_private || partial->has_hidden_name);
    if (!error && partial->in_manifest)
        error = dio_appender_add(&partial->final_folder->manifests, record, is_private);
    return error;
}

static int check_fence(struct dio_directory *directory, struct dio_stream_id stream)
{
    int may_have_fences = dio_directory_look(directory);
    return may_have_fences > 0 ? dio_fence_check(directory->fences, directory->kind, stream)
                               : may_have_fences;
}

int dio_publish_seal(struct dio_directory *directory, struct dio_job *job)
{
    struct dio_file *file = job->file;
    struct dio_partial *partial = file->storage;
    int error = dio_partial_finish(directory, file);
    if (error)
        return error;
    directory->progress++;
    struct dio_record record = {
        .type = DIO_RECORD_SEALED,
        .stream = file->id,
        .name = file->final_name,
        .keep_ns = file->open.keep_ns,
        .writer = file->open.writer,
        .file_bytes = file->commit.size_bytes,
        .chunk_bytes = partial->chunks.chunk_bytes,
        .chunk_count = partial->chunks.count,
        .checksums = partial->chunks.checksums,
    };
    job->reason = DIO_CANNOT_NAME;
    if (partial->is_part && strcmp(file->name, file->final_name) != 0)
        return -EINVAL;
    if (partial->is_part && file->open.writer.is_copy && (error = describe_copy(partial, &record)))
        return error;
    if (partial->is_part)
        describe_part(file, &record);
    else if ((error = describe_plain(directory, file, &record)))
        return error;
    job->reason =
        partial->is_part ? "cannot write the step's manifest" : "cannot write the commit log";
    error = append(directory, file, record);
    return error ? error : check_fence(directory, file->id);
}

/* Naming. */

static void remove_partials(struct dio_directory *directory, int parent,
                            const struct dio_file *file, bool keeps_chosen)
{
    for (uint32_t epoch = 0; epoch <= file->id.epoch; epoch++) {
        if (!keeps_chosen || epoch != file->partial_epoch)
            dio_trash_remove(&directory->trash, parent,
                             dio_partial_name(dio_in_epoch(file->id, epoch)).text);
    }
}

struct naming {
    struct dio_directory *directory;
    struct dio_file *file;
    int from; /* the partial file's directory */
    struct dio_partial_name chosen;
    char *replaced; /* the file in a target whose name it has taken, or NULL */
};

/* A link that leads nowhere must not replace a good file. Daemons take turns at a name, or one
 * could replace a link that came after the one it has condemned. */
static int rename_link(struct naming *self, int to)
{
    struct dio_directory *directory = self->directory;
    const char *name = self->file->final_name;
    int error = dio_path_status_in(directory->root, self->from, self->chosen.text,
                                   &(struct dio_file_status){0});
    if (error)
        return error;
    int semaphores = directory->targets.semaphores;
    uint64_t key = dio_checksum(name, strlen(name)) % NAME_SEMAPHORES;
    int slot = semaphores < 0 ? semaphores
                              : dio_semaphore_acquire(directory->lease, semaphores, key, 1,
                                                      &directory->progress);
    char *replaced = dio_trash_condemn(&directory->trash, to, dio_path_last_part(name));
    error = dio_fs_rename(self->from, self->chosen.text, to, dio_path_last_part(name));
    dio_semaphore_release(directory->lease, semaphores, key, slot);
    if (error)
        free(replaced);
    else
        self->replaced = replaced;
    return error;
}

static int rename_once(struct naming *self)
{
    const struct dio_partial *partial = self->file->storage;
    int to = partial->final_folder->fd;
    if (self->directory->has_links || partial->adoption)
        return rename_link(self, to);
    return dio_fs_rename(self->from, self->chosen.text, to,
                         dio_path_last_part(self->file->final_name));
}

/* Not sooner, for until it is sealed a later epoch may have to write to it. If it cannot be opened,
 * an earlier attempt has got at least this far. */
static int set_final_mode(const struct naming *self)
{
    const struct dio_partial *partial = self->file->storage;
    const struct dio_metadata *metadata = &self->file->open.metadata;
    if (!metadata->has_mode || partial->open.fd >= 0)
        return dio_metadata_set_mode(partial->open.fd, metadata);
    int fd = dio_path_open_file(self->directory->root, self->from, self->chosen.text, O_RDONLY);
    int error = fd >= 0 ? dio_metadata_set_mode(fd, metadata) : fd;
    dio_fs_close(&fd);
    return error == -EACCES || error == -ENOENT ? 0 : error;
}

/* --keep may remove the final directory while it is empty. A partial file that has gone may have
 * been renamed by another epoch. */
static int rename_chosen(struct naming *self)
{
    int error = set_final_mode(self), attempts = 0;
    error = error ? error : rename_once(self);
    while (dio_fs_is_gone(error) && dio_path_exists(self->from, self->chosen.text) &&
           ++attempts < DIO_MAKE_ATTEMPTS_MAX) {
        error = find_final_folder(self->directory, self->file);
        error = error ? error : rename_once(self);
    }
    const struct dio_partial *partial = self->file->storage;
    if (dio_fs_is_gone(error) && dio_inquire(self->directory, self->file) == 0 &&
        partial->adoption >= DIO_ADOPTED_NAMED)
        return partial->final_folder ? 0 : find_final_folder(self->directory, self->file);
    return error;
}

/* The replaced file's bytes go only now, when no power cut can give them their name back. The
 * record is what a replay goes by. Without it the file under its name is proof enough, so a full
 * disk does not fail a commit that has been made. */
static int confirm(const struct naming *self)
{
    const struct dio_file *file = self->file;
    const struct dio_partial *partial = file->storage;
    int error = dio_folder_sync(partial->final_folder);
    if (dio_fs_is_gone(error)) /* --keep was quick */
        return 0;
    if (error)
        return error;
    dio_trash_collect(&self->directory->trash, self->replaced);
    uint32_t epoch = partial->adoption ? partial->adopted_epoch : file->id.epoch;
    append(self->directory, file,
           (struct dio_record){DIO_RECORD_RENAMED, dio_in_epoch(file->id, epoch)});
    return 0;
}

static int find_own_folder(struct dio_directory *directory, struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    return partial->open.folder ? 0
                                : dio_folder_find(&directory->catalog.folders, file->name,
                                                  DIO_FOLDER_READ, &partial->open.folder);
}

/* Rival copies go first. Once the client has its answer it may commit a newer version, and then
 * nothing must be left that a sleeper could rename over it. */
int dio_publish(struct dio_directory *directory, struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    int error = find_own_folder(directory, file);
    struct naming self = {directory, file, error ? -1 : partial->open.folder->fd,
                          dio_partial_name(dio_in_epoch(file->id, file->partial_epoch))};
    bool has_name = partial->adoption >= DIO_ADOPTED_NAMED;
    if (!error)
        remove_partials(directory, self.from, file, !has_name);
    if (partial->adoption == DIO_ADOPTED_CONFIRMED)
        return 0;
    if (has_name || !error)
        error = partial->final_folder ? 0 : find_final_folder(directory, file);
    partial->in_manifest |= partial->is_part;
    error = error || has_name ? error : rename_chosen(&self);
    if (!error && partial->adoption != DIO_ADOPTED_CONFIRMED)
        error = confirm(&self);
    free(self.replaced);
    return error;
}

void dio_publish_nothing(struct dio_directory *directory, struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    struct dio_descriptors open = dio_partial_take_descriptors(file);
    partial->open.folder = open.folder;
    open.folder = NULL;
    dio_descriptors_close(directory, &open); /* NFS cannot remove a file that is open */
    int parent =
        partial->open.folder ? -1 : dio_path_open_parent(directory->root, file->name, false);
    if (partial->open.folder || parent >= 0)
        remove_partials(directory, parent >= 0 ? parent : partial->open.folder->fd, file, false);
    dio_fs_close(&parent);
}

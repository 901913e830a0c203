/* No call removes a name only if it still means a certain file. So a part is first renamed aside,
 * where nobody else can replace it. A newcomer's seal precedes its rename, so the records then show
 * whether it may be one, and must be put back. */
#include "store/unlink.h"

#include "base/system.h"
#include "store/completion.h"
#include "store/directory.h"
#include "store/durable_names.h"
#include "store/identify.h"

#define NFS_REMOVED_PREFIX ".nfs"

static bool is_no_step(int error)
{
    return error == -ENOENT || error == -ENOTDIR || error == -ELOOP;
}

/* Newcomers. */

static const struct dio_seal *seal_of_stream(struct dio_seals seals, struct dio_stream_id stream)
{
    for (size_t i = 0; i < seals.count; i++) {
        if (dio_same_stream(seals.items[i].provenance.stream, stream))
            return &seals.items[i];
    }
    return NULL;
}

/* What a dead pruner has left may be older than any seal, and must not come back. */
static bool may_be_sealed_by(const struct dio_folder *folder, struct dio_aside aside,
                             const struct dio_seal *seal)
{
    int fd = dio_path_open_file(folder->all->root, folder->fd, dio_aside_name(aside).text,
                                O_RDONLY | O_NONBLOCK | O_NOCTTY);
    bool is_another = fd >= 0 && dio_begins_otherwise(fd, seal);
    dio_fs_close(&fd);
    return !is_another;
}

/* `judged`, which may be NULL, has the seals that the pruner knew when it chose the part. */
static bool may_be_newcomer(const struct dio_folder *folder, const struct dio_manifests *now,
                            const struct dio_manifests *judged, struct dio_aside aside)
{
    struct dio_seals seals = dio_manifests_of_rank(now, aside.rank);
    const struct dio_seal *meant = seal_of_stream(seals, aside.meant);
    for (size_t i = 0; i < seals.count; i++) {
        const struct dio_provenance *other = &seals.items[i].provenance;
        bool is_old = judged ? seal_of_stream(dio_manifests_of_rank(judged, aside.rank),
                                              other->stream) != NULL
                             : dio_same_stream(other->stream, aside.meant);
        if (!is_old &&
            !(seals.items[i].is_confirmed && meant && dio_is_later(&meant->provenance, other)) &&
            may_be_sealed_by(folder, aside, &seals.items[i]))
            return true;
    }
    return false;
}

/* By a link if it can, since that does not replace a commit that is newer still. Gives -EEXIST if
 * there is one. */
static int put_back(struct dio_folder *folder, struct dio_aside aside)
{
    struct dio_aside_name hidden = dio_aside_name(aside);
    struct dio_rank_name name = dio_rank_name(aside.rank);
    int error = dio_fs_link(folder->fd, hidden.text, folder->fd, name.text);
    if (!error)
        dio_fs_unlink(folder->fd, hidden.text);
    else if (error != -EEXIST && !dio_fs_is_gone(error))
        error = dio_fs_rename(folder->fd, hidden.text, folder->fd, name.text);
    return error ? error : dio_folder_sync(folder);
}

bool dio_unlink_put_back_newcomers(struct dio_catalog *catalog, struct dio_folder *folder,
                                   const struct dio_manifests *manifests)
{
    bool found = false;
    for (size_t i = 0; i < manifests->listing.asides.count; i++) {
        struct dio_aside aside = manifests->listing.asides.items[i];
        if (may_be_newcomer(folder, manifests, NULL, aside))
            found |= put_back(folder, aside) != -EEXIST;
        catalog->progress++;
    }
    return found;
}

/* Parts that have been overtaken. */

static bool is_overtaken(const struct dio_seal *seal, struct dio_run successor)
{
    const struct dio_writer *writer = &seal->provenance.writer;
    return seal->is_pending && writer->writers > 0 && !writer->is_copy &&
           writer->run != successor.run && writer->run_order < successor.order;
}

int dio_unlink_pending_parts(struct dio_directory *directory, const char *series, uint64_t step,
                             struct dio_run successor)
{
    struct dio_catalog *catalog = &directory->catalog;
    struct dio_folder *folder;
    struct dio_step_listing listing = {0};
    struct dio_manifests manifests = {0};
    int error = dio_folder_find(&catalog->folders, dio_step_path(series, step).text,
                                DIO_FOLDER_READ, &folder);
    error = error ? error : dio_step_list(folder->fd, &listing);
    if (!error && listing.has_partials)
        error = dio_manifests_read(catalog, folder->fd, false, &manifests);
    bool found = false;
    for (size_t i = 0; i < manifests.seals.count; i++) {
        const struct dio_seal *seal = &manifests.seals.items[i];
        if (!is_overtaken(seal, successor))
            continue;
        dio_trash_remove(&directory->trash, folder->fd,
                         dio_partial_name(seal->provenance.stream).text);
        found = true;
    }
    dio_manifests_free(&manifests);
    dio_step_listing_free(&listing);
    dio_folder_release(&folder);
    return !error || is_no_step(error) || error == -EACCES ? found : error;
}

/* Removal. */

struct removal {
    struct dio_aside aside;
    bool is_own;
    bool is_aside, is_gone;
    char *condemned; /* its file in a target, or NULL */
};

struct unlinking {
    struct dio_directory *directory;
    struct dio_folder *folder;
    const struct dio_survey *survey;
    DIO_ARRAY(struct removal) removals; /* first one for each of the survey's parts */
    struct dio_manifests now;           /* read after the parts were set aside, unless ... */
    bool is_as_recorded;
    uint64_t record_stamp; /* once the completion record has been spoilt; or 0 */
    struct removal *last;  /* unlinked only after the records; or NULL */
    atomic_int aside_error, settle_error;
};

/* One part's fault must not end the loop, and save the others. */
static int note(atomic_int *noted, int error)
{
    if (error && !dio_fs_is_gone(error))
        *noted = error;
    return 0;
}

static bool has_pending_seal(struct dio_seals seals)
{
    for (size_t i = 0; i < seals.count; i++) {
        if (seals.items[i].is_pending)
            return true;
    }
    return false;
}

/* A name and a size may be a stranger's. That is no risk to a reader, but it would be here.  A
 * timely completion record shows that no name has changed hands. */
static bool is_doomed(const struct unlinking *self, const struct dio_part *part)
{
    if (part->state != DIO_PART_COMMITTED ||
        has_pending_seal(dio_manifests_of_rank(&self->survey->manifests, part->rank)))
        return false;
    if ((self->survey->record_stamp && self->survey->is_timely) || part->was_read)
        return true;
    int fd = dio_path_open_file(self->directory->root, self->folder->fd,
                                dio_rank_name(part->rank).text, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    bool is_sealed = fd >= 0 && dio_begins_as_sealed(fd, part->seal);
    dio_fs_close(&fd);
    return is_sealed;
}

static int unlink_entry(const struct unlinking *self, const char *entry, struct removal *removal)
{
    struct dio_directory *directory = self->directory;
    char *path =
        directory->has_links ? dio_trash_condemn(&directory->trash, self->folder->fd, entry) : NULL;
    int error = dio_fs_unlink(self->folder->fd, entry);
    removal->is_gone = !error;
    if (error)
        free(path);
    else
        removal->condemned = path;
    return dio_fs_is_gone(error) ? 0 : error;
}

/* The record keeps `dartio verify` from missing the file, and is not worth stopping for: a full
 * disk is when room is needed most. Even a rename may fail there. */
static int set_aside(void *context, size_t index)
{
    struct unlinking *self = context;
    const struct dio_part *part = &self->survey->parts.items[index];
    struct removal *removal = &self->removals.items[index];
    if (!is_doomed(self, part))
        return 0;
    struct dio_stream_id stream = removal->aside.meant = part->seal->provenance.stream;
    if (part->logged)
        dio_appender_add(&self->directory->log, (struct dio_record){DIO_RECORD_EXPIRED, stream},
                         false);
    int fd = self->folder->fd;
    struct dio_rank_name name = dio_rank_name(part->rank);
    int error = dio_fs_rename(fd, name.text, fd, dio_aside_name(removal->aside).text);
    removal->is_aside = !error;
    if (error == -ENOSPC || error == -EDQUOT)
        error = unlink_entry(self, name.text, removal);
    return note(&self->aside_error, error);
}

static int settle(void *context, size_t index)
{
    struct unlinking *self = context;
    struct removal *removal = &self->removals.items[index];
    if (!removal->is_aside || removal == self->last)
        return 0;
    const struct dio_manifests *judged = removal->is_own ? &self->survey->manifests : NULL;
    if (!self->is_as_recorded &&
        may_be_newcomer(self->folder, &self->now, judged, removal->aside)) {
        int error = put_back(self->folder, removal->aside);
        if (error != -EEXIST)
            return note(&self->settle_error, error);
    }
    return note(&self->settle_error,
                unlink_entry(self, dio_aside_name(removal->aside).text, removal));
}

/* One part stays aside for as long as there are records of vacant names, or `dartio verify` would
 * miss the others. It is one that nobody has cause to put back. */
static void choose_last(struct unlinking *self)
{
    for (size_t i = 0; i < self->removals.count && !self->last; i++) {
        struct removal *removal = &self->removals.items[i];
        if (removal->is_aside && !may_be_newcomer(self->folder, &self->now, NULL, removal->aside)) {
            self->last = removal;
            removal->is_gone = true;
        }
    }
}

static bool is_all_aside(const struct unlinking *self)
{
    for (size_t i = 0; i < self->removals.count; i++) {
        if (!self->removals.items[i].is_aside)
            return false;
    }
    return true;
}

static bool has_same_completion(const struct unlinking *self)
{
    struct dio_file_status status;
    dio_path_refresh(self->folder->fd, "", self->directory->kind);
    return dio_fs_status(self->folder->fd, DIO_COMPLETION_NAME, DIO_FS_FRESH, &status) == 0 &&
           dio_stamp_of(&status) == self->record_stamp;
}

/* The usual case needs no reading: any commit since would have removed the completion record. */
static bool remove_manifests_unread(struct unlinking *self)
{
    struct dio_step_listing listing = {0};
    if (self->record_stamp && is_all_aside(self) &&
        dio_step_list(self->folder->fd, &listing) == 0 &&
        listing.asides.count == self->removals.count && listing.ranks.count == 0) {
        struct dio_segments manifests = {self->folder->fd, DIO_MANIFEST, listing.manifests,
                                         self->directory->catalog.parallel};
        dio_segments_set_aside(&manifests);
        self->is_as_recorded = has_same_completion(self);
        if (self->is_as_recorded)
            dio_segments_remove(&manifests);
    }
    dio_step_listing_free(&listing);
    return self->is_as_recorded;
}

/* Also finds what dead pruners have left. */
static int read_records(struct unlinking *self, uint64_t pruner)
{
    int error = dio_manifests_read(&self->directory->catalog, self->folder->fd, false, &self->now);
    for (size_t i = 0; i < self->now.listing.asides.count; i++) {
        struct dio_aside aside = self->now.listing.asides.items[i];
        if (aside.pruner != pruner)
            dio_array_add(&self->removals, ((struct removal){aside, .is_aside = true}));
    }
    return error;
}

/* Of each vacant name: the seals that were judged, and those that the judged one had replaced. */
static void add_obsolete(const struct unlinking *self, size_t index, dio_stream_ids *obsolete)
{
    const struct dio_part *part = &self->survey->parts.items[index];
    bool was_vacant = part->state == DIO_PART_MISSING || part->state == DIO_PART_VACANT;
    struct dio_seals judged = dio_manifests_of_rank(&self->survey->manifests, part->rank);
    if (!(was_vacant || self->removals.items[index].is_gone) || has_pending_seal(judged))
        return;
    struct dio_seals now = dio_manifests_of_rank(&self->now, part->rank);
    for (const struct dio_seal *seal = now.items; seal && seal < now.items + now.count; seal++) {
        if (seal->is_pending)
            continue;
        if (seal_of_stream(judged, seal->provenance.stream) ||
            (part->seal && seal->is_confirmed &&
             dio_is_later(&part->seal->provenance, &seal->provenance)))
            dio_array_add(obsolete, seal->provenance.stream);
    }
}

/* A rename may be recorded after its part and seal have been removed. */
static int drop_records(struct unlinking *self)
{
    dio_stream_ids obsolete = {0};
    for (size_t i = 0; i < self->survey->parts.count; i++)
        add_obsolete(self, i, &obsolete);
    bool are_last = obsolete.count == self->now.seals.count;
    int error = obsolete.count > 0 || are_last
                    ? dio_manifests_drop(&self->directory->catalog, self->folder->fd,
                                         &self->now.listing, &obsolete, are_last)
                    : 0;
    free(obsolete.items);
    return error;
}

/* Names first, so that a power cut leaves none that leads nowhere. */
static void free_bytes(struct unlinking *self)
{
    int sync_error = 1;
    for (size_t i = 0; i < self->removals.count; i++) {
        char *path = self->removals.items[i].condemned;
        if (path && sync_error > 0)
            sync_error = dio_folder_sync(self->folder);
        if (!sync_error)
            dio_trash_collect(&self->directory->trash, path);
        free(path);
    }
}

static int unlink_parts(struct unlinking *self)
{
    struct dio_parallel *parallel = self->directory->catalog.parallel;
    const uint64_t pruner = dio_random_u64();
    for (size_t i = 0; i < self->survey->parts.count; i++)
        dio_array_add(
            &self->removals,
            ((struct removal){{.rank = self->survey->parts.items[i].rank, pruner}, true}));
    if (self->survey->record_stamp) /* the directory's stamp may not show that parts have gone */
        self->record_stamp = dio_completion_spoil(self->folder->fd, self->directory->kind,
                                                  self->survey->record_stamp);
    dio_parallel_for(parallel, self->removals.count, set_aside, self);
    int error = remove_manifests_unread(self) ? 0 : read_records(self, pruner);
    if (!error && !self->is_as_recorded)
        choose_last(self);
    if (!error)
        dio_parallel_for(parallel, self->removals.count, settle, self);
    error = error ? error : self->settle_error;
    if (!error && !self->is_as_recorded)
        error = drop_records(self);
    int last_error =
        self->last ? unlink_entry(self, dio_aside_name(self->last->aside).text, self->last) : 0;
    error = error ? error : last_error;
    if (self->is_as_recorded || self->now.listing.has_completion)
        dio_completion_withdraw(self->folder->fd, DIO_FS_OTHER);
    free_bytes(self);
    return error ? error : self->aside_error;
}

/* What may keep an emptied directory from going: the file that syncs it on Lustre, or the name that
 * NFS gives to a removed file for as long as the remover's node has it open. */
static int remove_litter(void *step, const char *entry)
{
    if (strncmp(entry, DIO_SYNC_FILE_PREFIX, strlen(DIO_SYNC_FILE_PREFIX)) != 0 &&
        strncmp(entry, NFS_REMOVED_PREFIX, strlen(NFS_REMOVED_PREFIX)) != 0)
        return -ENOTEMPTY;
    dio_fs_unlink(*(int *)step, entry);
    return 0;
}

/* Returns whether the directory stays for its litter alone. */
static bool remove_emptied(const struct dio_catalog *catalog, int series, const char *entry)
{
    if (dio_fs_remove_directory(series, entry) != -ENOTEMPTY ||
        (catalog->kind != DIO_FS_LUSTRE && catalog->kind != DIO_FS_NFS))
        return false;
    int step = dio_path_open_directory(series, entry, false);
    bool lingers = step >= 0 && dio_fs_list(step, "", remove_litter, &step) == 0 &&
                   dio_fs_remove_directory(series, entry) == -ENOTEMPTY;
    dio_fs_close(&step);
    return lingers;
}

static int remove_directory(struct dio_catalog *catalog, struct dio_step_path path)
{
    path.text[strlen(path.text) - 1] = '\0';
    struct dio_folder *series = dio_folder_recall(&catalog->folders, path.text);
    if (!series)
        dio_folder_find(&catalog->folders, path.text, DIO_FOLDER_READ, &series);
    bool lingers = series && remove_emptied(catalog, series->fd, dio_path_last_part(path.text));
    dio_folder_release(&series);
    return lingers ? -EAGAIN : 0;
}

int dio_unlink_step(struct dio_directory *directory, const char *series,
                    const struct dio_survey *survey)
{
    struct dio_catalog *catalog = &directory->catalog;
    struct dio_step_path path = dio_step_path(series, survey->step.number);
    struct unlinking self = {directory, .survey = survey};
    int error = dio_folder_find(&catalog->folders, path.text, DIO_FOLDER_READ, &self.folder);
    if (error)
        return is_no_step(error) ? 0 : error;
    dio_catalog_forget(catalog, path.text);
    dio_appender_close(&self.folder->manifests);
    if (self.folder->inode == survey->inode)
        error = unlink_parts(&self);
    dio_folder_release(&self.folder);
    dio_manifests_free(&self.now);
    free(self.removals.items);
    int directory_error = remove_directory(catalog, path);
    return error ? error : directory_error;
}

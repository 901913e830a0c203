#include "store/resume_probe.h"

#include "base/array.h"
#include "base/checksum.h"
#include "base/error.h"
#include "store/committed.h"
#include "store/copied_steps.h"
#include "store/digest.h"
#include "store/inquiry.h"
#include "store/metadata.h"

static int cannot_read(int error)
{
    return dio_fail(error, "cannot read it at the destination: %s", dio_strerror(error));
}

/* A file that was changed in place may be the right one, but would never pass a verification. */
static int check_record(struct dio_catalog *catalog, struct dio_committed *file, uint64_t digest)
{
    if (file->seal.chunk_bytes != DIO_DIGEST_CHUNK_BYTES)
        return 0;
    int error = dio_committed_load_checksums(catalog, file);
    uint64_t recorded = 0;
    for (uint64_t i = 0; !error && i < dio_seal_chunk_count(&file->seal); i++)
        recorded = dio_digest_add(recorded, file->checksums[i]);
    return error || recorded == digest ? error : -EBADMSG;
}

/* Any record will do for a plain copy. A part that was committed in another directory would not go
 * with those that are about to be sent. */
static bool is_recorded_as(const struct dio_committed *file, const struct dio_writer *wanted)
{
    const struct dio_provenance *recorded = &file->seal.provenance;
    const struct dio_writer *writer = &recorded->writer;
    if (wanted->writers == 0)
        return wanted->rank != DIO_NO_RANK || writer->rank == DIO_NO_RANK;
    size_t directory_bytes = (size_t)(dio_path_last_part(file->name) - file->name);
    return writer->run == wanted->run && writer->run_order == wanted->run_order &&
           writer->rank == wanted->rank && writer->writers == wanted->writers &&
           recorded->directory == dio_checksum(file->name, directory_bytes);
}

static int digest_whole(struct dio_catalog *catalog, struct dio_committed *file,
                        const struct dio_fetch *fetch, struct dio_fetched *answer)
{
    if (!is_recorded_as(file, &fetch->writer))
        return dio_fail(-EEXIST, "the file at the destination is another writer's");
    answer->size_bytes = file->status.size_bytes;
    answer->version = dio_metadata_version(&file->status);
    if (answer->size_bytes != fetch->at_most)
        return 0;
    int error =
        dio_digest_range(file->fd, 0, answer->size_bytes, &catalog->progress, &answer->checksum);
    error = error ? error : check_record(catalog, file, answer->checksum);
    return error ? cannot_read(error) : 0;
}

/* Opening a part reads its step's manifests, which grow with each part that a copy brings. So the
 * usual case, that it is not there, is settled first. */
int dio_digest_committed(struct dio_directory *directory, const struct dio_message *request,
                         struct dio_fetched *answer)
{
    if (dio_copy_is_expired(directory, request))
        return dio_fail(DIO_ERROR_EXPIRED, "--keep would remove it at once");
    if (request->fetch.writer.writers > 0 &&
        dio_path_status_from(directory->catalog.destination, request->text, 0,
                             &(struct dio_file_status){0}) == -ENOENT)
        return dio_fail(-ENOENT, "no such file at the destination");
    struct dio_committed file;
    int error = dio_committed_open(&directory->catalog, request->text, DIO_NEVER, &file);
    if (error)
        return error;
    error = digest_whole(&directory->catalog, &file, &request->fetch, answer);
    dio_committed_close(&file);
    return error;
}

/* The epochs that the journals list for one name and client. */
struct epochs {
    const struct dio_message *request;
    DIO_ARRAY(struct dio_stream_id) ids;
};

static void note_epoch(void *context, const struct dio_record *record)
{
    struct epochs *epochs = context;
    if (record->type != DIO_RECORD_OPENED ||
        record->stream.client != epochs->request->stream.client ||
        strcmp(record->name, epochs->request->text) != 0)
        return;
    dio_array_add(&epochs->ids, record->stream);
}

struct leftover {
    struct dio_stream_id id;
    struct dio_file_status status;
};

/* The file that was last written, under the name of the last epoch that shares it. */
static bool is_better(const struct leftover *a, const struct leftover *b)
{
    if (a->status.inode == b->status.inode)
        return a->id.epoch > b->id.epoch;
    return a->status.changed_ns > b->status.changed_ns;
}

static bool choose(int root, int parent, const struct epochs *epochs, struct leftover *best)
{
    bool found = false;
    for (size_t i = 0; i < epochs->ids.count; i++) {
        struct leftover next = {epochs->ids.items[i]};
        if (dio_path_status_in(root, parent, dio_partial_name(next.id).text, &next.status) == 0 &&
            (!found || is_better(&next, best))) {
            *best = next;
            found = true;
        }
    }
    return found;
}

static int describe(int root, int parent, const struct epochs *epochs, const struct leftover *best,
                    atomic_uint_fast64_t *progress, struct dio_fetched *answer)
{
    answer->version = best->id.serial;
    answer->partial_epoch = best->id.epoch;
    answer->size_bytes = best->status.size_bytes;
    for (size_t i = 0; i < epochs->ids.count; i++) {
        struct dio_stream_id id = epochs->ids.items[i];
        if (dio_same_stream(id, best->id) && id.epoch > answer->last_epoch)
            answer->last_epoch = id.epoch;
    }
    const struct dio_fetch *fetch = &epochs->request->fetch;
    uint64_t end = dio_min(answer->size_bytes, fetch->at_most);
    int fd = dio_path_open_file(root, parent, dio_partial_name(best->id).text, O_RDONLY);
    int error = fd < 0 ? fd : dio_digest_range(fd, fetch->offset, end, progress, &answer->checksum);
    dio_fs_close(&fd);
    return error ? cannot_read(error) : 0;
}

/* Nobody may go on with a stream that a record vouches for: a replayed commit would be answered by
 * that record, whatever had been sent since. */
static int offer(struct dio_directory *directory, const struct epochs *epochs,
                 struct dio_fetched *answer)
{
    int parent = dio_path_open_parent(directory->root, epochs->request->text, false);
    struct leftover best = {0};
    int error =
        parent >= 0 && choose(directory->root, parent, epochs, &best) &&
                !dio_may_be_sealed(&directory->catalog, epochs->request->text, best.id)
            ? describe(directory->root, parent, epochs, &best, &directory->catalog.progress, answer)
            : dio_fail(-ENOENT, "no partial file of it at the destination");
    dio_fs_close(&parent);
    return error;
}

int dio_digest_partial(struct dio_directory *directory, const struct dio_message *request,
                       bool (*is_busy)(void *context, struct dio_stream_id stream), void *context,
                       struct dio_fetched *answer)
{
    struct epochs epochs = {request};
    dio_journal_each(directory->root, note_epoch, &epochs);
    bool busy = false;
    for (size_t i = 0; i < epochs.ids.count && !busy; i++)
        busy = is_busy(context, epochs.ids.items[i]);
    int error = busy ? dio_fail(-EBUSY, "it is being written") : offer(directory, &epochs, answer);
    free(epochs.ids.items);
    return error;
}

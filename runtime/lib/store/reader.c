#include "store/reader.h"

#include "base/clock.h"
#include "base/error.h"
#include "core/name.h"
#include "store/latest.h"
#include "store/resume_probe.h"

#include <errno.h>

#define MEMORY_MAX_BYTES (128 * DIO_MIB)
#define IDLE_NS (20 * DIO_SECOND_NS)

struct open_file {
    struct dio_list in_cache;
    struct dio_committed committed;
    char name[];
};

struct dio_reader {
    struct dio_catalog catalog;
    struct dio_latest latest;
    uint32_t files_max;
    atomic_uint_fast64_t fetches;
    uint64_t activity_seen, active_ns; /* dio_reader_rest's own */

    pthread_mutex_t lock;
    struct dio_list cache; /* last used first. A thread takes out the file that it reads */
    uint64_t files, memory_bytes;
};

struct dio_reader *dio_reader_create(const struct dio_directory *directory, uint32_t files_max)
{
    struct dio_reader *reader = dio_must_allocate(sizeof *reader);
    dio_catalog_init(&reader->catalog, directory->root, directory->log.segments,
                     DIO_RECALL_REMOVED);
    pthread_mutex_init(&reader->latest.lock, NULL);
    pthread_mutex_init(&reader->lock, NULL);
    dio_list_init(&reader->cache);
    reader->files_max = files_max;
    return reader;
}

static void close_file(struct open_file *file)
{
    dio_committed_close(&file->committed);
    free(file);
}

static void take_out(struct dio_reader *reader, struct open_file *file)
{
    dio_list_remove(&file->in_cache);
    reader->files--;
    reader->memory_bytes -= dio_committed_memory_bytes(&file->committed);
}

/* One file may stay whatever its size, or a large chunk would be read anew for each piece of it. */
static void trim(struct dio_reader *reader, uint32_t files_max)
{
    while (reader->files > files_max ||
           (reader->files > 1 && reader->memory_bytes > MEMORY_MAX_BYTES)) {
        struct open_file *oldest = dio_list_last(&reader->cache, struct open_file, in_cache);
        take_out(reader, oldest);
        close_file(oldest);
    }
}

static void put_back(struct dio_reader *reader, struct open_file *file)
{
    pthread_mutex_lock(&reader->lock);
    dio_list_move_after(&reader->cache, &file->in_cache);
    reader->files++;
    reader->memory_bytes += dio_committed_memory_bytes(&file->committed);
    trim(reader, reader->files_max);
    pthread_mutex_unlock(&reader->lock);
}

/* `version` 0 takes any. */
static struct open_file *take_cached(struct dio_reader *reader, const char *name, uint64_t version)
{
    struct open_file *found = NULL;
    pthread_mutex_lock(&reader->lock);
    dio_list_each (file, &reader->cache, struct open_file, in_cache) {
        if ((!version || dio_seal_version(&file->committed.seal) == version) &&
            strcmp(file->name, name) == 0) {
            take_out(reader, found = file);
            break;
        }
    }
    pthread_mutex_unlock(&reader->lock);
    return found;
}

static bool is_untouched(const struct dio_reader *reader, const struct open_file *file)
{
    const struct dio_file_status *then = &file->committed.status;
    struct dio_file_status now;
    return dio_path_status(reader->catalog.root, file->name, &now) == 0 &&
           now.inode == then->inode && now.size_bytes == then->size_bytes &&
           now.changed_ns == then->changed_ns;
}

/* A version that is still open can be read to its end, even if the name has passed to another. */
static int take_file(struct dio_reader *reader, const char *name, uint64_t version,
                     struct open_file **taken)
{
    struct open_file *file;
    while ((file = take_cached(reader, name, version)) && !version && !is_untouched(reader, file))
        close_file(file);
    if (file) {
        *taken = file;
        return 0;
    }
    size_t name_bytes = strlen(name) + 1;
    file = dio_must_allocate(sizeof *file + name_bytes);
    memcpy(file->name, name, name_bytes);
    dio_list_init(&file->in_cache);
    int error = dio_committed_open(&reader->catalog, name, DIO_NEVER, &file->committed);
    bool identified = !error || error == -EBADMSG;
    if (version && (identified ? dio_seal_version(&file->committed.seal) != version
                               : dio_is_not_in_place(error)))
        error = dio_fail(-ESTALE, "it was replaced or removed while it was being read");
    if (error)
        close_file(file);
    else
        *taken = file;
    return error;
}

static int fetch_from_file(struct dio_reader *reader, const char *name,
                           const struct dio_fetch *fetch, void *payload, struct dio_fetched *answer)
{
    bool wants_bytes = fetch->kind == DIO_FETCH_BYTES;
    struct open_file *file = NULL;
    int error = take_file(reader, name, wants_bytes ? fetch->version : 0, &file);
    if (error)
        return error;
    answer->version = dio_seal_version(&file->committed.seal);
    answer->size_bytes = file->committed.status.size_bytes;
    if (wants_bytes) {
        error = dio_committed_read(&reader->catalog, &file->committed, payload, fetch->length,
                                   fetch->offset, &answer->checksum);
        answer->length = error ? 0 : fetch->length;
    }
    if (error)
        close_file(file);
    else
        put_back(reader, file);
    return error;
}

int dio_reader_fetch(struct dio_reader *reader, const char *name, const struct dio_fetch *fetch,
                     void *payload, struct dio_fetched *answer)
{
    if (!dio_name_is_normal(name))
        return dio_fail(-EINVAL, "not a valid name");
    reader->fetches++;
    if (fetch->kind == DIO_FETCH_DIGEST)
        return dio_digest_committed(&reader->catalog, name, fetch->at_most, answer);
    if (fetch->kind != DIO_FETCH_LATEST_STEP)
        return fetch_from_file(reader, name, fetch, payload, answer);
    struct dio_step step;
    int error = dio_latest_step(&reader->latest, &reader->catalog, name, fetch->at_most, &step);
    if (!error) {
        answer->step = step.number;
        answer->writers = step.first.commit.writers;
    }
    return error;
}

atomic_uint_fast64_t *dio_reader_counter(struct dio_reader *reader)
{
    return &reader->fetches;
}

uint64_t dio_reader_progress(const struct dio_reader *reader)
{
    return reader->fetches + reader->catalog.progress;
}

void dio_reader_rest(struct dio_reader *reader)
{
    uint64_t activity = dio_reader_progress(reader);
    if (activity != reader->activity_seen)
        reader->active_ns = dio_now_ns();
    reader->activity_seen = activity;
    if (dio_now_ns() < reader->active_ns + IDLE_NS)
        return;
    if (pthread_mutex_trylock(&reader->lock) == 0) {
        trim(reader, 0);
        pthread_mutex_unlock(&reader->lock);
    }
    if (pthread_mutex_trylock(&reader->catalog.lock) == 0) {
        dio_catalog_clear(&reader->catalog);
        pthread_mutex_unlock(&reader->catalog.lock);
    }
}

void dio_reader_destroy(struct dio_reader *reader)
{
    trim(reader, 0);
    dio_catalog_clear(&reader->catalog);
    dio_latest_free(&reader->latest);
    free(reader);
}

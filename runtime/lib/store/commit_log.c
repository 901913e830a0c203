#include "store/commit_log.h"

#include "base/clock.h"
#include "base/error.h"
#include "store/log_index.h"

#include <unistd.h>

#define GROWTH_MIN_BYTES (4 * DIO_MIB)
#define SEGMENT_COST_BYTES (16 * DIO_KIB) /* a reader pays for opening one, however small */
#define CLOCK_SKEW_MAX_NS (DIO_SECOND_NS * 86400)

enum {
    THREADS = 8,
    VERSIONS_OF_A_NAME_MAX = 1024,
};

static int add_segment(void *ids, const char *entry)
{
    uint64_t id;
    if (dio_parse_segment_name(DIO_LOG_SEGMENT, entry, &id))
        dio_array_add((dio_numbers *)ids, id);
    return 0;
}

int dio_log_list(int root, struct dio_segments *segments)
{
    *segments = (struct dio_segments){dio_path_open_parent(root, DIO_LOG_PATH, false)};
    if (segments->directory < 0)
        return segments->directory == -ENOENT ? 0 : segments->directory;
    return dio_fs_list(segments->directory, "", add_segment, &segments->ids);
}

static bool has_doubled(const struct dio_segments *segments)
{
    uint64_t compacted_bytes = 0, added_bytes = 0;
    for (size_t i = 0; i < segments->ids.count; i++) {
        uint64_t id = segments->ids.items[i];
        struct dio_file_status status = {0};
        dio_fs_status(segments->directory, dio_segment_name(DIO_LOG_SEGMENT, id).text, 0, &status);
        bool counts = dio_segment_may_be_rewritten(&status);
        *(dio_segment_is_marked(id) ? &compacted_bytes : &added_bytes) +=
            counts ? dio_max(status.size_bytes, SEGMENT_COST_BYTES) : 0;
    }
    return added_bytes >= compacted_bytes + GROWTH_MIN_BYTES;
}

/* Until its client has heard the result, a record is what keeps a commit from being made again. A
 * client that has gone on to the same name has heard it. */
static bool is_past_replay(const struct dio_log_entry *entry, const struct dio_log_entry *successor)
{
    const struct dio_provenance *commit = &entry->seal.provenance;
    if (successor && successor->seal.provenance.stream.client == commit->stream.client)
        return true;
    return dio_unix_time_s() * 1e9 >
           (double)(commit->unix_time_ns + 2 * entry->keep_ns + CLOCK_SKEW_MAX_NS);
}

/* A file that lost its name to a commit is gone. One that had left the name by then may live on
 * under another, so its record stays. */
static void expire_replaced(struct dio_log_index *index, const struct dio_log_entry *successor)
{
    if (!successor->seal.is_confirmed || !successor->seal.replaced.inode)
        return;
    for (struct dio_log_entry *entry = dio_log_by_file(index, successor->seal.replaced); entry;
         entry = dio_log_next(entry, DIO_BY_FILE)) {
        const struct dio_provenance *earlier = &entry->seal.provenance;
        /* Within one tick of its clock, a file system may give two files the same id. */
        bool may_be_reused = earlier->stream.client == successor->seal.provenance.stream.client &&
                             !dio_is_later(&successor->seal.provenance, earlier);
        if (!may_be_reused && entry != successor && is_past_replay(entry, successor))
            entry->is_expired = true;
    }
}

struct version {
    uint64_t unix_time_ns;
    struct dio_log_entry *entry;
};

static int newest_first(const void *a, const void *b)
{
    const struct version *left = a, *right = b;
    return dio_compare(right->unix_time_ns, left->unix_time_ns);
}

/* A program that removes a file before it writes the next leaves no proof that it is gone. */
static void expire_oldest(const struct dio_log_entry *first_of_name, struct dio_log_index *index)
{
    DIO_ARRAY(struct version) versions = {0};
    for (struct dio_log_entry *entry = dio_log_by_name(index, first_of_name->name); entry;
         entry = dio_log_next(entry, DIO_BY_NAME)) {
        if (!entry->is_expired)
            dio_array_add(&versions,
                          ((struct version){entry->seal.provenance.unix_time_ns, entry}));
    }
    dio_array_sort(&versions, newest_first);
    for (size_t i = VERSIONS_OF_A_NAME_MAX; i < versions.count; i++) {
        struct dio_log_entry *old = versions.items[i].entry;
        old->is_expired = is_past_replay(old, versions.items[0].entry);
    }
    free(versions.items);
}

/* Whatever the records say, the file that has a name keeps its own. */
static void spare_present(struct dio_log_index *index, const struct dio_log_entry *first_of_name)
{
    struct dio_file_status status;
    if (!(first_of_name->is_expired || dio_log_next(first_of_name, DIO_BY_NAME)) ||
        dio_path_status(index->root, first_of_name->name, &status) != 0)
        return;
    for (struct dio_log_entry *entry =
             dio_log_by_file(index, (struct dio_file_id){status.inode, status.birth_ns});
         entry; entry = dio_log_next(entry, DIO_BY_FILE))
        entry->is_expired = false;
}

static void expire_entries(struct dio_log_index *index)
{
    dio_list_each (entry, &index->entries, struct dio_log_entry, in_index)
        expire_replaced(index, entry);
    dio_list_each (entry, &index->entries, struct dio_log_entry, in_index) {
        if (entry->name && entry == dio_log_by_name(index, entry->name)) {
            expire_oldest(entry, index);
            spare_present(index, entry);
        }
    }
}

static bool is_wanted(void *index, const struct dio_record *record)
{
    const struct dio_log_entry *entry = dio_log_by_stream(index, record->stream);
    while (entry && entry->seal.provenance.stream.epoch != record->stream.epoch)
        entry = dio_log_next(entry, DIO_BY_STREAM);
    return entry && entry->name ? !entry->is_expired : record->type == DIO_RECORD_SEALED;
}

/* The index is this thread's alone. */
static int compact(int root, struct dio_segments *segments)
{
    segments->parallel = dio_parallel_create("compact", THREADS);
    dio_segments_set_aside(segments);
    struct dio_log_index *index = dio_must_allocate(sizeof *index);
    atomic_uint_fast64_t progress = 0;
    dio_log_index_init(index, root, segments->parallel, &progress);
    int error = dio_log_index_lock(index, 0);
    if (!error) {
        dio_log_index_unlock(index);
        expire_entries(index);
        error = dio_segments_filter(segments, is_wanted, index);
    }
    dio_log_index_rest(index, DIO_NEVER);
    free(index);
    dio_parallel_destroy(segments->parallel);
    return error;
}

void dio_log_compact(int root)
{
    struct dio_segments segments;
    int error = dio_log_list(root, &segments);
    if (!error && has_doubled(&segments))
        error = compact(root, &segments);
    if (error)
        dio_log("cannot compact the commit log: %s", dio_strerror(error));
    dio_fs_close(&segments.directory);
    free(segments.ids.items);
}

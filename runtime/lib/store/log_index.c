#include "store/log_index.h"

#include "base/checksum.h"
#include "base/clock.h"
#include "core/name.h"
#include "store/commit_log.h"

enum {
    REFRESHES_MAX = 16 /* that miss a segment although the list of them stays the same */
};

/* How far a segment has been read. */
struct cursor {
    struct dio_table_entry by_segment;
    struct dio_list in_index;
    uint64_t offset;
    bool is_damaged;
};

/* Looking up. */

static struct dio_stream_id key_of(uint64_t a, uint64_t b)
{
    return (struct dio_stream_id){a, b};
}

static struct dio_stream_id name_key(const char *name)
{
    return key_of(dio_checksum(name, strlen(name)), strlen(name));
}

static struct dio_log_entry *entry_of(struct dio_table_entry *node, enum dio_log_key key)
{
    return node ? DIO_CONTAINER(node - key, struct dio_log_entry, by) : NULL;
}

static struct dio_log_entry *find(struct dio_log_index *index, enum dio_log_key key,
                                  struct dio_stream_id value)
{
    return entry_of(dio_table_find(&index->tables[key], value), key);
}

static void insert(struct dio_log_index *index, struct dio_log_entry *entry, enum dio_log_key key,
                   struct dio_stream_id value)
{
    dio_table_insert(&index->tables[key], &entry->by[key], value);
}

static void index_contents(struct dio_log_index *index, struct dio_log_entry *entry)
{
    insert(index, entry, DIO_BY_CONTENTS,
           key_of(entry->seal.provenance.size_bytes, entry->seal.first_checksums[0]));
}

struct dio_log_entry *dio_log_by_stream(struct dio_log_index *index, struct dio_stream_id stream)
{
    return find(index, DIO_BY_STREAM, dio_in_epoch(stream, 0));
}

struct dio_log_entry *dio_log_by_name(struct dio_log_index *index, const char *name)
{
    return find(index, DIO_BY_NAME, name_key(name));
}

struct dio_log_entry *dio_log_by_file(struct dio_log_index *index, struct dio_file_id file)
{
    return find(index, DIO_BY_FILE, key_of(file.inode, file.birth_ns));
}

/* Seldom needed, so it is built on demand. */
struct dio_log_entry *dio_log_by_contents(struct dio_log_index *index, uint64_t size_bytes,
                                          uint64_t first_checksum)
{
    if (!index->contents_indexed) {
        dio_list_each (entry, &index->entries, struct dio_log_entry, in_index) {
            if (entry->name)
                index_contents(index, entry);
        }
    }
    index->contents_indexed = true;
    return find(index, DIO_BY_CONTENTS, key_of(size_bytes, first_checksum));
}

struct dio_log_entry *dio_log_next(const struct dio_log_entry *entry, enum dio_log_key key)
{
    struct dio_table_entry *node = entry->by[key].next;
    while (node && !dio_same_stream(node->key, entry->by[key].key))
        node = node->next;
    return entry_of(node, key);
}

/* Between clients there are only the daemons' clocks to go by. Nothing but a report rests on it. */
static bool seems_later(const struct dio_provenance *a, const struct dio_provenance *b)
{
    return a->stream.client == b->stream.client && a->writer.rank == DIO_NO_RANK
               ? dio_is_later(a, b)
               : a->unix_time_ns > b->unix_time_ns;
}

struct dio_log_entry *dio_log_last_published(struct dio_log_index *index, const char *name)
{
    struct dio_log_entry *last = NULL;
    for (struct dio_log_entry *entry = dio_log_by_name(index, name); entry;
         entry = dio_log_next(entry, DIO_BY_NAME)) {
        if (entry->seal.is_confirmed &&
            (!last || seems_later(&entry->seal.provenance, &last->seal.provenance)))
            last = entry;
    }
    return last;
}

static uint16_t hash_size(uint64_t size_bytes)
{
    return (uint16_t)dio_checksum(&size_bytes, sizeof size_bytes);
}

bool dio_log_may_have_size(const struct dio_log_index *index, uint64_t size_bytes)
{
    uint16_t hash = hash_size(size_bytes);
    return index->file_sizes[hash / 8] >> hash % 8 & 1;
}

/* Taking records in. Segments are read in any order, and a record may be met twice. */

static void note_sizes(struct dio_log_index *index, uint64_t size_bytes, uint64_t chunk_bytes)
{
    uint16_t hash = hash_size(size_bytes);
    index->file_sizes[hash / 8] |= (uint8_t)(1 << hash % 8);
    size_t i = 0;
    while (i + 1 < DIO_COUNT(index->chunk_sizes) && index->chunk_sizes[i] &&
           index->chunk_sizes[i] != chunk_bytes)
        i++;
    index->chunk_sizes[i] = chunk_bytes;
}

static struct dio_log_entry *entry_for(struct dio_log_index *index, struct dio_stream_id stream)
{
    struct dio_log_entry *entry = dio_log_by_stream(index, stream);
    while (entry && entry->seal.provenance.stream.epoch != stream.epoch)
        entry = dio_log_next(entry, DIO_BY_STREAM);
    if (entry)
        return entry;
    entry = dio_must_allocate(sizeof *entry);
    entry->seal.provenance.stream = stream;
    dio_list_init(&entry->in_index);
    dio_list_move_to_end(&index->entries, &entry->in_index);
    insert(index, entry, DIO_BY_STREAM, dio_in_epoch(stream, 0));
    return entry;
}

static void fill_in(struct dio_log_index *index, struct dio_log_entry *entry,
                    const struct dio_record *record, uint64_t segment)
{
    size_t name_bytes = strlen(record->name) + 1;
    entry->name = memcpy(dio_must_allocate(name_bytes), record->name, name_bytes);
    bool is_confirmed = entry->seal.is_confirmed;
    entry->seal = dio_seal_of(record, segment);
    entry->seal.in_log = true;
    entry->seal.is_confirmed = is_confirmed;

    entry->keep_ns = record->keep_ns;
    insert(index, entry, DIO_BY_NAME, name_key(entry->name));
    insert(index, entry, DIO_BY_FILE, key_of(record->file.inode, record->file.birth_ns));
    if (index->contents_indexed)
        index_contents(index, entry);
    note_sizes(index, record->file_bytes, record->chunk_bytes);
}

struct reading {
    struct dio_log_index *index;
    uint64_t segment;
};

static void take_record(void *context, const struct dio_record *record)
{
    const struct reading *reading = context;
    struct dio_log_entry *entry = entry_for(reading->index, record->stream);
    if (record->type == DIO_RECORD_SEALED && !entry->name && dio_name_is_normal(record->name))
        fill_in(reading->index, entry, record, reading->segment);
    entry->seal.is_confirmed |= record->type == DIO_RECORD_RENAMED;
    entry->is_expired |= record->type == DIO_RECORD_EXPIRED || record->type == DIO_RECORD_REMOVED;
}

/* Refreshing. */

void dio_log_index_init(struct dio_log_index *index, int root, struct dio_parallel *parallel,
                        atomic_uint_fast64_t *progress)
{
    *index = (struct dio_log_index){root, parallel, progress};
    dio_group_commit_init(&index->refreshes);
    pthread_mutex_init(&index->lock, NULL);
    dio_list_init(&index->entries);
    dio_list_init(&index->cursors);
}

static void empty_table(struct dio_table *table)
{
    free(table->buckets);
    *table = (struct dio_table){0};
}

static void clear(struct dio_log_index *index)
{
    dio_list_each (entry, &index->entries, struct dio_log_entry, in_index) {
        free(entry->name);
        free(entry);
    }
    dio_list_each (cursor, &index->cursors, struct cursor, in_index)
        free(cursor);
    dio_list_init(&index->entries);
    dio_list_init(&index->cursors);
    for (size_t key = 0; key < DIO_LOG_KEYS; key++)
        empty_table(&index->tables[key]);
    empty_table(&index->cursors_by_segment);
    free(index->damage.items);
    index->damage.items = NULL;
    index->damage.count = index->refreshed_ns = 0;
    index->contents_indexed = false;
    index->clearings++;
}

void dio_log_index_rest(struct dio_log_index *index, uint64_t used_before_ns)
{
    pthread_mutex_lock(&index->lock);
    if (index->used_ns < used_before_ns && index->refreshes_running == 0)
        clear(index);
    pthread_mutex_unlock(&index->lock);
}

static struct cursor *cursor_of(struct dio_log_index *index, uint64_t segment)
{
    struct dio_table_entry *found = dio_table_find(&index->cursors_by_segment, key_of(segment, 0));
    if (found)
        return DIO_CONTAINER(found, struct cursor, by_segment);
    struct cursor *cursor = dio_must_allocate(sizeof *cursor);
    dio_table_insert(&index->cursors_by_segment, &cursor->by_segment, key_of(segment, 0));
    dio_list_init(&cursor->in_index);
    dio_list_move_to_end(&index->cursors, &cursor->in_index);
    return cursor;
}

struct refresh {
    struct dio_log_index *index;
    struct dio_segments segments;
    uint64_t clearings;
};

static void take_contents(struct dio_log_index *index, uint64_t segment, uint64_t offset,
                          const struct dio_loaded *contents)
{
    int error = dio_record_each_in(contents->bytes, contents->size, &offset, take_record,
                                   &(struct reading){index, segment});
    struct cursor *cursor = cursor_of(index, segment);
    cursor->offset = dio_max(cursor->offset, offset);
    if (error && !cursor->is_damaged)
        dio_array_add(&index->damage, ((struct dio_damage){segment, offset}));
    cursor->is_damaged |= error != 0;
}

/* Another user's private segment is as good as empty. */
static int read_segment(void *context, size_t i)
{
    const struct refresh *refresh = context;
    struct dio_log_index *index = refresh->index;
    uint64_t segment = refresh->segments.ids.items[i];
    pthread_mutex_lock(&index->lock);
    uint64_t offset = cursor_of(index, segment)->offset;
    pthread_mutex_unlock(&index->lock);
    int directory = refresh->segments.directory;
    struct dio_segment_name name = dio_segment_name(DIO_LOG_SEGMENT, segment);
    struct dio_loaded contents;
    if (offset > 0 && dio_fs_status(directory, name.text, DIO_FS_FRESH, &contents.status) == 0 &&
        contents.status.size_bytes == offset)
        return 0;
    int error = dio_load(directory, name.text, offset, UINT64_MAX, &contents);
    pthread_mutex_lock(&index->lock);
    if (!error && index->clearings == refresh->clearings)
        take_contents(index, segment, offset, &contents);
    pthread_mutex_unlock(&index->lock);
    free(contents.bytes);
    ++*index->progress;
    return error == -EACCES ? 0 : error;
}

/* When a segment has gone, compaction has moved or dropped its records. */
static uint64_t clear_if_compacted(struct dio_log_index *index, const dio_numbers *listed)
{
    pthread_mutex_lock(&index->lock);
    uint32_t known = 0;
    index->listing = dio_checksum(listed->count ? listed->items : &index->listing,
                                  listed->count * sizeof *listed->items);
    for (size_t i = 0; i < listed->count; i++)
        known += dio_table_find(&index->cursors_by_segment, key_of(listed->items[i], 0)) != NULL;
    if (known < index->cursors_by_segment.count)
        clear(index);
    uint64_t clearings = index->clearings;
    pthread_mutex_unlock(&index->lock);
    return clearings;
}

static int refresh_once(void *context, struct dio_cargo cargo)
{
    (void)cargo;
    struct dio_log_index *index = context;
    uint64_t began_ns = dio_now_ns();
    struct refresh refresh = {index};
    int error = dio_log_list(index->root, &refresh.segments);
    if (!error) {
        refresh.clearings = clear_if_compacted(index, &refresh.segments.ids);
        error =
            dio_parallel_for(index->parallel, refresh.segments.ids.count, read_segment, &refresh);
    }
    dio_fs_close(&refresh.segments.directory);
    free(refresh.segments.ids.items);
    pthread_mutex_lock(&index->lock);
    if (!error && index->clearings == refresh.clearings)
        index->refreshed_ns = dio_max(index->refreshed_ns, dio_max(began_ns, 1));
    pthread_mutex_unlock(&index->lock);
    return error == -ENOENT ? 0 : error;
}

int dio_log_index_lock(struct dio_log_index *index, uint64_t since_ns)
{
    pthread_mutex_lock(&index->lock);
    for (int refreshes = 0; index->refreshed_ns <= since_ns; refreshes++) {
        uint64_t listing = index->listing;
        index->refreshes_running++;
        pthread_mutex_unlock(&index->lock);
        int error = refreshes < REFRESHES_MAX ? dio_group_commit(&index->refreshes, refresh_once,
                                                                 index, (struct dio_cargo){0})
                                              : -EAGAIN;
        pthread_mutex_lock(&index->lock);
        index->refreshes_running--;
        if (error) {
            pthread_mutex_unlock(&index->lock);
            return error;
        }
        if (index->listing != listing) /* a compaction is getting on */
            refreshes = 0;
        since_ns -= since_ns > 0 && index->refreshed_ns == since_ns; /* it began after we asked */
    }
    index->used_ns = dio_now_ns();
    return 0;
}

void dio_log_index_unlock(struct dio_log_index *index)
{
    pthread_mutex_unlock(&index->lock);
}

void dio_log_index_outdate(struct dio_log_index *index)
{
    pthread_mutex_lock(&index->lock);
    index->refreshed_ns = 0;
    pthread_mutex_unlock(&index->lock);
}

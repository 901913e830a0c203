#include "store/catalog.h"

#include "base/checksum.h"
#include "base/clock.h"
#include "base/daemon.h"
#include "core/name.h"
#include "store/commit_log.h"
#include "store/path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* How far a segment has been read. */
struct cursor {
    struct dio_table_entry by_segment;
    struct dio_list in_catalog;
    uint64_t offset;
};

static struct dio_stream_id key_of(uint64_t a, uint64_t b)
{
    return (struct dio_stream_id){a, b};
}

static struct dio_stream_id name_key(const char *name)
{
    return key_of(dio_checksum(name, strlen(name)), strlen(name));
}

static struct dio_catalog_entry *entry_of(struct dio_table_entry *node,
                                          enum dio_catalog_index index)
{
    return node ? DIO_CONTAINER(node - index, struct dio_catalog_entry, in_index) : NULL;
}

static struct dio_catalog_entry *find(struct dio_catalog *catalog, enum dio_catalog_index index,
                                      struct dio_stream_id key)
{
    return entry_of(dio_table_find(&catalog->indexes[index], key), index);
}

static void insert(struct dio_catalog *catalog, struct dio_catalog_entry *entry,
                   enum dio_catalog_index index, struct dio_stream_id key)
{
    dio_table_insert(&catalog->indexes[index], &entry->in_index[index], key);
}

static void index_contents(struct dio_catalog *catalog, struct dio_catalog_entry *entry)
{
    insert(catalog, entry, DIO_BY_CONTENTS,
           key_of(entry->seal.provenance.commit.size_bytes, entry->seal.first_checksum));
}

struct dio_catalog_entry *dio_catalog_by_name(struct dio_catalog *catalog, const char *name)
{
    return find(catalog, DIO_BY_NAME, name_key(name));
}

struct dio_catalog_entry *dio_catalog_by_inode(struct dio_catalog *catalog, uint64_t inode,
                                               uint64_t birth_ns)
{
    return find(catalog, DIO_BY_INODE, key_of(inode, birth_ns));
}

/* Seldom needed, and slow to remove from when many files begin alike: so it is built on demand. */
struct dio_catalog_entry *dio_catalog_by_contents(struct dio_catalog *catalog, uint64_t size_bytes,
                                                  uint64_t first_checksum)
{
    if (!catalog->contents_indexed) {
        dio_list_each (entry, &catalog->entries, struct dio_catalog_entry, in_catalog)
            index_contents(catalog, entry);
    }
    catalog->contents_indexed = true;
    return find(catalog, DIO_BY_CONTENTS, key_of(size_bytes, first_checksum));
}

struct dio_catalog_entry *dio_catalog_next(const struct dio_catalog_entry *entry,
                                           enum dio_catalog_index index)
{
    struct dio_table_entry *node = entry->in_index[index].next;
    while (node && !dio_same_stream(node->key, entry->in_index[index].key))
        node = node->next;
    return entry_of(node, index);
}

struct dio_catalog_entry *dio_catalog_last_published(struct dio_catalog *catalog, const char *name)
{
    struct dio_catalog_entry *last = NULL;
    for (struct dio_catalog_entry *entry = dio_catalog_by_name(catalog, name); entry;
         entry = dio_catalog_next(entry, DIO_BY_NAME)) {
        if (entry->renamed &&
            (!last || entry->seal.provenance.unix_time_ns > last->seal.provenance.unix_time_ns))
            last = entry;
    }
    return last;
}

void dio_catalog_init(struct dio_catalog *catalog, int root, int segments,
                      enum dio_catalog_memory memory)
{
    *catalog = (struct dio_catalog){.root = root, .segments = segments, .memory = memory};
    pthread_mutex_init(&catalog->lock, NULL);
    dio_list_init(&catalog->entries);
    dio_list_init(&catalog->cursors);
}

static void empty_table(struct dio_table *table)
{
    free(table->buckets);
    *table = (struct dio_table){0};
}

static void forget_damage(struct dio_catalog *catalog)
{
    free(catalog->damage.items);
    catalog->damage.items = NULL;
    catalog->damage.count = 0;
}

void dio_catalog_clear(struct dio_catalog *catalog)
{
    dio_list_each (entry, &catalog->entries, struct dio_catalog_entry, in_catalog)
        free(entry);
    dio_list_each (cursor, &catalog->cursors, struct cursor, in_catalog)
        free(cursor);
    dio_list_init(&catalog->entries);
    dio_list_init(&catalog->cursors);
    for (size_t index = 0; index < DIO_CATALOG_INDEXES; index++)
        empty_table(&catalog->indexes[index]);
    empty_table(&catalog->cursors_by_segment);
    forget_damage(catalog);
    catalog->refreshed_ns = 0;
    catalog->has_forgotten = catalog->has_recalled = catalog->contents_indexed = false;
}

bool dio_catalog_recall(struct dio_catalog *catalog)
{
    if (catalog->memory != DIO_RECALL_REMOVED || !catalog->has_forgotten)
        return false;
    dio_catalog_clear(catalog);
    catalog->has_recalled = true;
    return true;
}

static uint16_t hash_size(uint64_t size_bytes)
{
    return (uint16_t)dio_checksum(&size_bytes, sizeof size_bytes);
}

bool dio_catalog_may_have_size(const struct dio_catalog *catalog, uint64_t size_bytes)
{
    uint16_t hash = hash_size(size_bytes);
    return catalog->file_sizes[hash / 8] >> hash % 8 & 1;
}

static void note_sizes(struct dio_catalog *catalog, uint64_t size_bytes, uint64_t chunk_bytes)
{
    uint16_t hash = hash_size(size_bytes);
    catalog->file_sizes[hash / 8] |= (uint8_t)(1 << hash % 8);
    size_t i = 0;
    while (i + 1 < DIO_COUNT(catalog->chunk_sizes) && catalog->chunk_sizes[i] &&
           catalog->chunk_sizes[i] != chunk_bytes)
        i++;
    catalog->chunk_sizes[i] = chunk_bytes;
}

static void add_entry(struct dio_catalog *catalog, const struct dio_record *record,
                      uint64_t segment)
{
    if (!dio_name_is_normal(record->name) || find(catalog, DIO_BY_STREAM, record->stream))
        return;
    size_t name_bytes = strlen(record->name) + 1;
    size_t directory_bytes = (size_t)(dio_path_last_part(record->name) - record->name);
    struct dio_catalog_entry *entry = dio_must_allocate(sizeof *entry + name_bytes);
    memcpy(entry->name, record->name, name_bytes);
    entry->seal = (struct dio_seal){
        .provenance = {record->stream, record->commit, record->unix_time_ns,
                       dio_checksum(record->name, directory_bytes)},
        .inode = record->inode,
        .birth_ns = record->birth_ns,
        .chunk_bytes = record->chunk_bytes,
        .first_checksum = record->chunk_count ? dio_record_checksum(record, 0) : 0,
        .segment = segment,
        .offset = record->offset,
        .record_bytes = record->size_bytes,
    };
    dio_list_init(&entry->in_catalog);
    dio_list_move_to_end(&catalog->entries, &entry->in_catalog);
    insert(catalog, entry, DIO_BY_STREAM, record->stream);
    insert(catalog, entry, DIO_BY_NAME, name_key(entry->name));
    insert(catalog, entry, DIO_BY_INODE, key_of(record->inode, record->birth_ns));
    if (catalog->contents_indexed)
        index_contents(catalog, entry);
    note_sizes(catalog, record->commit.size_bytes, record->chunk_bytes);
}

/* An entry that shares its name stays, or an older one would pass for the last of that name. */
static void forget(struct dio_catalog *catalog, struct dio_catalog_entry *entry)
{
    if (catalog->memory == DIO_REMEMBER_REMOVED || catalog->has_recalled ||
        dio_catalog_next(dio_catalog_by_name(catalog, entry->name), DIO_BY_NAME))
        return;
    for (size_t index = 0; index < DIO_CATALOG_INDEXES; index++)
        dio_table_remove(&catalog->indexes[index], &entry->in_index[index]);
    dio_list_remove(&entry->in_catalog);
    free(entry);
    catalog->has_forgotten = true;
}

/* What became of a sealed file. */
struct update {
    enum dio_record_type type;
    struct dio_stream_id stream;
};

static bool apply_update(struct dio_catalog *catalog, struct update update)
{
    struct dio_catalog_entry *entry = find(catalog, DIO_BY_STREAM, update.stream);
    if (!entry)
        return false;
    entry->renamed |= update.type == DIO_RECORD_RENAMED;
    entry->expired |= update.type == DIO_RECORD_EXPIRED || update.type == DIO_RECORD_REMOVED;
    if (update.type == DIO_RECORD_REMOVED)
        forget(catalog, entry);
    return true;
}

struct segment {
    uint64_t id;
    time_t modified_s;
};

struct refresh {
    struct dio_catalog *catalog;
    DIO_ARRAY(struct segment) segments;
    uint64_t segment;                       /* being read */
    DIO_ARRAY(struct update) early_updates; /* whose sealed record is in a segment yet to come */
};

static void take_record(void *argument, const struct dio_record *record)
{
    struct refresh *refresh = argument;
    struct update update = {record->type, record->stream};
    if (record->type == DIO_RECORD_SEALED)
        add_entry(refresh->catalog, record, refresh->segment);
    else if (!apply_update(refresh->catalog, update))
        dio_array_add(&refresh->early_updates, update);
}

static struct cursor *cursor_of(struct dio_catalog *catalog, uint64_t segment)
{
    struct dio_table_entry *found =
        dio_table_find(&catalog->cursors_by_segment, key_of(segment, 0));
    if (found)
        return DIO_CONTAINER(found, struct cursor, by_segment);
    struct cursor *cursor = dio_must_allocate(sizeof *cursor);
    dio_table_insert(&catalog->cursors_by_segment, &cursor->by_segment, key_of(segment, 0));
    dio_list_init(&cursor->in_catalog);
    dio_list_move_to_end(&catalog->cursors, &cursor->in_catalog);
    return cursor;
}

static int read_segment(struct refresh *refresh, uint64_t segment)
{
    int fd = dio_segment_open(refresh->catalog->segments, segment);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    refresh->segment = segment;
    refresh->catalog->progress++;
    uint64_t *offset = &cursor_of(refresh->catalog, segment)->offset;
    int error = dio_record_each_from(fd, offset, UINT64_MAX, take_record, refresh);
    close(fd);
    if (error != -EBADMSG)
        return error;
    dio_array_add(&refresh->catalog->damage, ((struct dio_log_damage){segment, *offset}));
    return 0;
}

/* The first reading goes from old to new, so that files are forgotten as fast as they are met. */
static int list_segment(void *argument, const char *name)
{
    struct refresh *refresh = argument;
    struct stat status = {0};
    if (!refresh->catalog->refreshed_ns)
        fstatat(refresh->catalog->segments, name, &status, 0);
    dio_array_add(&refresh->segments,
                  ((struct segment){strtoull(name, NULL, 16), status.st_mtime}));
    return 0;
}

static int older_first(const void *a, const void *b)
{
    const struct segment *left = a, *right = b;
    return (left->modified_s > right->modified_s) - (left->modified_s < right->modified_s);
}

int dio_catalog_refresh(struct dio_catalog *catalog)
{
    uint64_t began_ns = dio_now_ns();
    struct refresh refresh = {catalog};
    forget_damage(catalog);
    int error = dio_path_each_entry(catalog->segments, ".log", list_segment, &refresh);
    dio_array_sort(&refresh.segments, older_first);
    for (size_t i = 0; i < refresh.segments.count && !error; i++)
        error = read_segment(&refresh, refresh.segments.items[i].id);
    for (size_t i = 0; i < refresh.early_updates.count; i++)
        apply_update(catalog, refresh.early_updates.items[i]);
    free(refresh.segments.items);
    free(refresh.early_updates.items);
    if (!error)
        catalog->refreshed_ns = began_ns;
    return error;
}

static void copy_checksums(void *argument, const struct dio_record *record)
{
    uint64_t *checksums = dio_must_allocate((record->chunk_count + 1) * sizeof *checksums);
    for (uint64_t i = 0; i < record->chunk_count; i++)
        checksums[i] = dio_record_checksum(record, i);
    *(uint64_t **)argument = checksums;
}

int dio_catalog_load_checksums(const struct dio_catalog *catalog, const struct dio_seal *seal,
                               uint64_t **checksums)
{
    *checksums = NULL;
    int fd = dio_segment_open(catalog->segments, seal->segment);
    if (fd < 0)
        return fd == -ENOENT ? -ENODATA : fd;
    uint64_t offset = seal->offset;
    int error =
        dio_record_each_from(fd, &offset, offset + seal->record_bytes, copy_checksums, checksums);
    close(fd);
    if (*checksums)
        return 0;
    return error && error != -EBADMSG ? error : -ENODATA;
}

uint64_t dio_seal_version(const struct dio_seal *seal)
{
    const struct dio_stream_id *stream = &seal->provenance.stream;
    return dio_max(1, stream->client * 0x9e3779b97f4a7c15U + stream->serial);
}

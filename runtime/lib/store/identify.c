#include "store/identify.h"

#include "base/checksum.h"
#include "base/clock.h"
#include "base/system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct search {
    struct dio_catalog *catalog;
    const char *name;
    const struct dio_committed *file;
    const struct dio_catalog_entry *best;
};

static bool hash_chunk(const struct dio_committed *file, uint64_t chunk_bytes, uint64_t index,
                       uint64_t *checksum)
{
    size_t length = dio_min(chunk_bytes, file->status.size_bytes);
    uint8_t *bytes = malloc(length + 1);
    bool read = bytes && dio_read_at(file->fd, bytes, &length, index * chunk_bytes) == 0;
    *checksum = read && length > 0 ? dio_checksum(bytes, length) : 0;
    free(bytes);
    return read;
}

static bool has_chunk(const struct dio_committed *file, const struct dio_seal *seal, uint64_t index,
                      uint64_t expected)
{
    uint64_t checksum;
    return hash_chunk(file, seal->chunk_bytes, index, &checksum) && checksum == expected;
}

bool dio_begins_as_sealed(const struct dio_committed *file, const struct dio_seal *seal)
{
    return has_chunk(file, seal, 0, seal->first_checksum);
}

static bool has_every_chunk(const struct dio_committed *file, const struct dio_seal *seal,
                            const uint64_t *checksums)
{
    uint64_t index = 0, count = dio_seal_chunk_count(seal);
    while (index < count && has_chunk(file, seal, index, checksums[index]))
        index++;
    return index == count;
}

/* Positive if the contents speak for `a`, negative if for `b`. Both have the file's size. If they
 * are cut alike, one chunk in which they differ is all that need be read. */
static int compare_contents(const struct search *search, const struct dio_seal *a,
                            const struct dio_seal *b)
{
    uint64_t *of_a = NULL, *of_b = NULL;
    bool loaded = dio_catalog_load_checksums(search->catalog, a, &of_a) == 0 &&
                  dio_catalog_load_checksums(search->catalog, b, &of_b) == 0;
    int verdict = 0;
    if (loaded && a->chunk_bytes != b->chunk_bytes) {
        verdict = has_every_chunk(search->file, a, of_a) - has_every_chunk(search->file, b, of_b);
    } else if (loaded) {
        uint64_t index = 0, count = dio_seal_chunk_count(a), checksum;
        while (index < count && of_a[index] == of_b[index])
            index++;
        if (index < count && hash_chunk(search->file, a->chunk_bytes, index, &checksum))
            verdict = (checksum == of_a[index]) - (checksum == of_b[index]);
    }
    free(of_a);
    free(of_b);
    return verdict;
}

static bool size_fits(const struct search *search, const struct dio_catalog_entry *entry)
{
    return entry->seal.provenance.commit.size_bytes == search->file->status.size_bytes;
}

static bool is_likelier(const struct search *search, const struct dio_catalog_entry *a,
                        const struct dio_catalog_entry *b)
{
    int verdict = size_fits(search, a) - size_fits(search, b);
    if (!verdict && size_fits(search, a))
        verdict = compare_contents(search, &a->seal, &b->seal);
    if (!verdict)
        verdict = (strcmp(a->name, search->name) == 0) - (strcmp(b->name, search->name) == 0);
    if (!verdict)
        verdict = a->renamed - b->renamed;
    return verdict ? verdict > 0
                   : a->seal.provenance.unix_time_ns > b->seal.provenance.unix_time_ns;
}

static void consider(struct search *search, const struct dio_catalog_entry *entry)
{
    if (!search->best || is_likelier(search, entry, search->best))
        search->best = entry;
}

static void search_by_inode(struct search *search)
{
    const struct dio_file_status *status = &search->file->status;
    for (const struct dio_catalog_entry *entry =
             dio_catalog_by_inode(search->catalog, status->inode, status->birth_ns);
         entry; entry = dio_catalog_next(entry, DIO_BY_INODE))
        consider(search, entry);
}

/* Without a record of the rename, only the contents can show that it happened. */
static void search_by_name(struct search *search)
{
    for (const struct dio_catalog_entry *entry = dio_catalog_by_name(search->catalog, search->name);
         entry; entry = dio_catalog_next(entry, DIO_BY_NAME)) {
        if (size_fits(search, entry) &&
            (entry->renamed || dio_begins_as_sealed(search->file, &entry->seal)))
            consider(search, entry);
    }
}

static bool has_left_its_name(int root, const struct dio_catalog_entry *entry)
{
    struct dio_file_status status;
    return entry->renamed && dio_path_status(root, entry->name, &status) == -ENOENT;
}

/* This reads from files that may be anybody's, so not without cause, and not merely to prune. */
static void search_by_contents(struct search *search)
{
    struct dio_catalog *catalog = search->catalog;
    if (catalog->memory == DIO_FORGET_REMOVED ||
        !dio_catalog_may_have_size(catalog, search->file->status.size_bytes))
        return;
    for (size_t i = 0; i < DIO_COUNT(catalog->chunk_sizes) && catalog->chunk_sizes[i]; i++) {
        uint64_t checksum;
        if (!hash_chunk(search->file, catalog->chunk_sizes[i], 0, &checksum))
            continue;
        for (const struct dio_catalog_entry *entry =
                 dio_catalog_by_contents(catalog, search->file->status.size_bytes, checksum);
             entry; entry = dio_catalog_next(entry, DIO_BY_CONTENTS)) {
            if (has_left_its_name(catalog->root, entry))
                consider(search, entry);
        }
    }
}

/* A record precedes its rename, so a refresh that began after the file was opened has it. Short of
 * that, any two of three signs will do, which spares a restart one pass over the log's directory
 * for each rank. None is proof alone: a file may be replaced during a walk, clocks may differ, and
 * an inode may be reused within one tick. */
static bool has_record_already(struct dio_catalog *catalog, const struct dio_committed *file,
                               uint64_t walk_began_ns)
{
    if (!catalog->refreshed_ns || catalog->refreshed_ns > file->opened_ns)
        return catalog->refreshed_ns > 0;
    const struct dio_file_status *status = &file->status;
    double refreshed_s = dio_unix_time_s() - (double)(dio_now_ns() - catalog->refreshed_ns) / 1e9;
    bool refreshed_in_walk = catalog->refreshed_ns > walk_began_ns;
    bool lay_still = (double)(status->changed_ns + DIO_TIMESTAMP_TICK_MAX_NS) / 1e9 < refreshed_s;
    bool inode_known = dio_catalog_by_inode(catalog, status->inode, status->birth_ns);
    return refreshed_in_walk + lay_still + inode_known >= 2;
}

static int identify(struct dio_catalog *catalog, const char *name, uint64_t walk_began_ns,
                    struct dio_committed *file)
{
    int error = has_record_already(catalog, file, walk_began_ns) ? 0 : dio_catalog_refresh(catalog);
    if (error)
        return error;
    struct search search = {catalog, name, file};
    search_by_inode(&search);
    file->is_original = search.best;
    if (!search.best)
        search_by_name(&search);
    if (!search.best)
        search_by_contents(&search);
    if (!search.best) /* of another size, then */
        search.best = dio_catalog_last_published(catalog, name);
    if (!search.best)
        return -ENODATA;
    file->seal = search.best->seal;
    return 0;
}

int dio_identify(struct dio_catalog *catalog, const char *name, uint64_t walk_began_ns,
                 struct dio_committed *file)
{
    pthread_mutex_lock(&catalog->lock);
    int error = identify(catalog, name, walk_began_ns, file);
    if (error == -ENODATA && dio_catalog_recall(catalog))
        error = identify(catalog, name, walk_began_ns, file);
    pthread_mutex_unlock(&catalog->lock);
    catalog->progress++;
    return error;
}

bool dio_may_be_mistaken(struct dio_catalog *catalog, const struct dio_committed *file)
{
    if (file->is_original)
        return false;
    pthread_mutex_lock(&catalog->lock);
    bool log_is_damaged = catalog->damage.count > 0;
    pthread_mutex_unlock(&catalog->lock);
    return log_is_damaged || !dio_begins_as_sealed(file, &file->seal);
}

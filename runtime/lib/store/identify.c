#include "store/identify.h"

#include "base/checksum.h"
#include "base/clock.h"

/* Reading the file. */

static bool hash_chunk(int fd, uint64_t size_bytes, uint64_t chunk_bytes, uint64_t index,
                       uint64_t *checksum)
{
    size_t length = dio_min(chunk_bytes, size_bytes - index * chunk_bytes);
    uint8_t *bytes = malloc(length + 1);
    bool read = bytes && dio_fs_read(fd, bytes, &length, index * chunk_bytes) == 0;
    *checksum = read && size_bytes > 0 ? dio_checksum(bytes, length) : 0;
    free(bytes);
    return read;
}

static bool has_chunk(int fd, const struct dio_seal *seal, uint64_t index, uint64_t expected)
{
    uint64_t checksum;
    return hash_chunk(fd, seal->provenance.size_bytes, seal->chunk_bytes, index, &checksum) &&
           checksum == expected;
}

bool dio_begins_as_sealed(int fd, const struct dio_seal *seal)
{
    return has_chunk(fd, seal, 0, seal->first_checksums[0]);
}

bool dio_begins_otherwise(int fd, const struct dio_seal *seal)
{
    uint64_t checksum;
    return hash_chunk(fd, seal->provenance.size_bytes, seal->chunk_bytes, 0, &checksum) &&
           checksum != seal->first_checksums[0];
}

bool dio_is_as_sealed(struct dio_catalog *catalog, int parent, int fd, const struct dio_seal *seal)
{
    uint64_t *checksums, index = 0, count = dio_seal_chunk_count(seal);
    if (dio_seal_load_checksums(catalog->root, parent, seal, &checksums) != 0)
        return false;
    for (; index < count && has_chunk(fd, seal, index, checksums[index]); index++)
        catalog->progress++;
    free(checksums);
    return index == count;
}

/* Choosing among records. */

struct candidate {
    struct dio_seal seal;
    bool has_the_name;
};

struct search {
    struct dio_catalog *catalog;
    int parent;
    const char *name;
    const struct dio_committed *file;
    struct candidate best;
    bool has_best;
};

/* Positive if the contents speak for `a`, negative if for `b`. Both have the file's size. If they
 * are cut alike, one chunk in which they differ is all that need be read. */
static int compare_contents(const struct search *search, const struct dio_seal *a,
                            const struct dio_seal *b)
{
    struct dio_catalog *catalog = search->catalog;
    int fd = search->file->fd, verdict = 0;
    if (a->chunk_bytes != b->chunk_bytes)
        return dio_is_as_sealed(catalog, search->parent, fd, a) -
               dio_is_as_sealed(catalog, search->parent, fd, b);
    uint64_t *of_a = NULL, *of_b = NULL;
    if (dio_seal_load_checksums(catalog->root, search->parent, a, &of_a) == 0 &&
        dio_seal_load_checksums(catalog->root, search->parent, b, &of_b) == 0) {
        uint64_t index = 0, count = dio_seal_chunk_count(a), checksum;
        while (index < count && of_a[index] == of_b[index])
            index++;
        if (index < count &&
            hash_chunk(fd, a->provenance.size_bytes, a->chunk_bytes, index, &checksum))
            verdict = (checksum == of_a[index]) - (checksum == of_b[index]);
    }
    free(of_a);
    free(of_b);
    return verdict;
}

static bool size_fits(const struct search *search, const struct dio_seal *seal)
{
    return seal->provenance.size_bytes == search->file->status.size_bytes;
}

static bool is_of_this_inode(const struct search *search, const struct dio_seal *seal)
{
    const struct dio_file_status *status = &search->file->status;
    return seal->file.inode == status->inode && seal->file.birth_ns == status->birth_ns;
}

static bool is_likelier(const struct search *search, const struct candidate *a,
                        const struct candidate *b)
{
    const struct dio_provenance *of_a = &a->seal.provenance, *of_b = &b->seal.provenance;
    int verdict = size_fits(search, &a->seal) - size_fits(search, &b->seal);
    if (!verdict && size_fits(search, &a->seal))
        verdict = compare_contents(search, &a->seal, &b->seal);
    if (!verdict)
        verdict = is_of_this_inode(search, &a->seal) - is_of_this_inode(search, &b->seal);
    if (!verdict)
        verdict = a->has_the_name - b->has_the_name;
    if (!verdict)
        verdict = a->seal.is_confirmed - b->seal.is_confirmed;
    if (!verdict)
        verdict = dio_is_later(of_a, of_b) - dio_is_later(of_b, of_a);
    return verdict ? verdict > 0 : of_a->unix_time_ns > of_b->unix_time_ns;
}

static void consider(struct search *search, struct candidate candidate)
{
    if (!search->has_best || is_likelier(search, &candidate, &search->best))
        search->best = candidate;
    search->has_best = true;
}

/* Without a record of the rename, only the contents can show that it happened. */
static void consider_by_name(struct search *search, const struct dio_seal *seal)
{
    if (size_fits(search, seal) &&
        (seal->is_confirmed || dio_begins_as_sealed(search->file->fd, seal)))
        consider(search, (struct candidate){*seal, true});
}

/* The log. Entries are copied out, for the file is not read with the index locked. */

struct logged {
    struct candidate candidate;
    char *name;
};

typedef DIO_ARRAY(struct logged) logged_list;

static logged_list copy_out(struct search *search, const struct dio_log_entry *entry,
                            enum dio_log_key key)
{
    logged_list all = {0};
    for (; entry; entry = dio_log_next(entry, key)) {
        struct logged copy = {{entry->seal, strcmp(entry->name, search->name) == 0}};
        if (key == DIO_BY_CONTENTS)
            copy.name = memcpy(dio_must_allocate(strlen(entry->name) + 1), entry->name,
                               strlen(entry->name));
        dio_array_add(&all, copy);
    }
    dio_log_index_unlock(&search->catalog->log);
    return all;
}

static bool has_left_its_name(int root, const struct logged *logged)
{
    return logged->candidate.seal.is_confirmed &&
           dio_path_status(root, logged->name, &(struct dio_file_status){0}) == -ENOENT;
}

/* Takes the index locked, and unlocks it. */
static void consider_entries(struct search *search, const struct dio_log_entry *first,
                             enum dio_log_key key)
{
    logged_list all = copy_out(search, first, key);
    for (struct logged *each = all.items; all.items && each < all.items + all.count; each++) {
        if (key == DIO_BY_NAME)
            consider_by_name(search, &each->candidate.seal);
        else if (key == DIO_BY_FILE || has_left_its_name(search->catalog->root, each))
            consider(search, each->candidate);
        free(each->name);
    }
    free(all.items);
}

/* This reads from files that may be anybody's, so not without cause. */
static int search_by_contents(struct search *search)
{
    struct dio_log_index *log = &search->catalog->log;
    uint64_t size_bytes = search->file->status.size_bytes, checksum;
    for (size_t i = 0; i < DIO_COUNT(log->chunk_sizes); i++) {
        int error = dio_log_index_lock(log, 0);
        if (error)
            return error;
        uint64_t chunk_bytes = dio_log_may_have_size(log, size_bytes) ? log->chunk_sizes[i] : 0;
        dio_log_index_unlock(log);
        if (!chunk_bytes || !hash_chunk(search->file->fd, size_bytes, chunk_bytes, 0, &checksum) ||
            (error = dio_log_index_lock(log, 0)))
            return error;
        consider_entries(search, dio_log_by_contents(log, size_bytes, checksum), DIO_BY_CONTENTS);
    }
    return 0;
}

static struct dio_file_id id_of(const struct dio_committed *file)
{
    return (struct dio_file_id){file->status.inode, file->status.birth_ns};
}

/* A record precedes its rename, so a refresh that began after the file was opened has it. Short of
 * that, any two of three signs will do, which spares a restart one pass over the log's directory
 * for each rank. None is proof alone: a file may be replaced during a walk, clocks may differ, and
 * an inode may be reused within one tick. */
static bool has_record_already(struct dio_log_index *log, const struct dio_committed *file,
                               uint64_t walk_began_ns)
{
    double refreshed_s = dio_unix_time_s() - (double)(dio_now_ns() - log->refreshed_ns) / 1e9;
    bool refreshed_in_walk = log->refreshed_ns > walk_began_ns;
    bool lay_still =
        (double)(file->status.changed_ns + DIO_TIMESTAMP_TICK_MAX_NS) / 1e9 < refreshed_s;
    bool is_known = dio_log_by_file(log, id_of(file));
    return refreshed_in_walk + lay_still + is_known >= 2;
}

static int lock_with_record(struct search *search, uint64_t walk_began_ns)
{
    struct dio_log_index *log = &search->catalog->log;
    int error = dio_log_index_lock(log, 0);
    if (error || has_record_already(log, search->file, walk_began_ns))
        return error;
    dio_log_index_unlock(log);
    return dio_log_index_lock(log, search->file->opened_ns);
}

static int search_log(struct search *search, uint64_t walk_began_ns, bool *is_original)
{
    struct dio_log_index *log = &search->catalog->log;
    int error = lock_with_record(search, walk_began_ns);
    if (error)
        return error;
    consider_entries(search, dio_log_by_file(log, id_of(search->file)), DIO_BY_FILE);
    *is_original = search->has_best;
    if (!search->has_best && !(error = dio_log_index_lock(log, 0)))
        consider_entries(search, dio_log_by_name(log, search->name), DIO_BY_NAME);
    return error || search->has_best ? error : search_by_contents(search);
}

/* The last resort: a record of another size. */
static int search_resized(struct search *search, struct dio_seals seals)
{
    for (size_t i = 0; i < seals.count; i++) {
        if (seals.items[i].is_confirmed)
            consider(search, (struct candidate){seals.items[i], true});
    }
    struct dio_log_index *log = &search->catalog->log;
    int error = search->has_best ? 0 : dio_log_index_lock(log, 0);
    if (error || search->has_best)
        return error;
    const struct dio_log_entry *last = dio_log_last_published(log, search->name);
    if (last)
        search->best.seal = last->seal;
    dio_log_index_unlock(log);
    return last ? 0 : -ENODATA;
}

static void search_manifests(struct search *search, struct dio_seals seals, bool pending)
{
    for (size_t i = 0; i < seals.count; i++) {
        if (seals.items[i].is_pending == pending)
            consider_by_name(search, &seals.items[i]);
    }
}

/* A pending seal may have got its name since. More likely it is about to replace this file. */
int dio_identify(struct dio_catalog *catalog, int parent, const char *name, struct dio_seals seals,
                 uint64_t walk_began_ns, struct dio_committed *file)
{
    struct search search = {catalog, parent, name, file};
    search_manifests(&search, seals, false);
    int error = search.has_best ? 0 : search_log(&search, walk_began_ns, &file->is_original);
    if (!error && !file->is_original)
        search_manifests(&search, seals, true);
    if (!error && !search.has_best)
        error = search_resized(&search, seals);
    file->seal = search.best.seal;
    file->seal.outline = NULL;
    file->seal.outline_bytes = 0;
    file->seal.has_outline = false;
    catalog->progress++;
    return error;
}

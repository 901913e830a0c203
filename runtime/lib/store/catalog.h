/*
 * An index over the commit log of every daemon on a directory. It is empty until it is first
 * refreshed, and a refresh reads only what has been appended since the last. The chunks' checksums
 * stay in the log. Functions return a negative errno, without a message.
 */
#pragma once

#include "base/array.h"
#include "core/list.h"
#include "core/series.h"
#include "core/table.h"

#include <pthread.h>
#include <stdatomic.h>

/* What a sealed record says, and where it lies. */
struct dio_seal {
    struct dio_provenance provenance;
    uint64_t inode, birth_ns;
    uint64_t chunk_bytes, first_checksum;
    uint64_t segment, offset;
    uint32_t record_bytes;
};

enum dio_catalog_index {
    DIO_BY_STREAM,
    DIO_BY_NAME,
    DIO_BY_INODE,
    DIO_BY_CONTENTS,
    DIO_CATALOG_INDEXES,
};

struct dio_catalog_entry {
    struct dio_table_entry in_index[DIO_CATALOG_INDEXES];
    struct dio_list in_catalog;
    struct dio_seal seal;
    bool renamed; /* surely published; without this it still may have been */
    bool expired; /* --keep has removed it, or was about to */
    char name[];
};

/* What to do with the entries of files that --keep has removed. Forgetting them keeps a long run's
 * catalog as small as its directory, but the files may come back from an archive. */
enum dio_catalog_memory {
    DIO_FORGET_REMOVED,
    DIO_RECALL_REMOVED, /* forget them until dio_catalog_recall */
    DIO_REMEMBER_REMOVED,
};

/* Where a segment's first damaged record lies. */
struct dio_log_damage {
    uint64_t segment, offset;
};

struct dio_catalog {
    int root, segments; /* directories, borrowed */
    enum dio_catalog_memory memory;
    atomic_uint_fast64_t progress; /* counts segments read and files identified */

    pthread_mutex_t lock;  /* for the caller to hold, over the rest and the entries */
    uint64_t refreshed_ns; /* when the last refresh began, or 0 */
    struct dio_list entries, cursors;
    struct dio_table indexes[DIO_CATALOG_INDEXES], cursors_by_segment;
    DIO_ARRAY(struct dio_log_damage) damage; /* as of the last refresh */
    bool has_forgotten, has_recalled, contents_indexed;
    uint64_t chunk_sizes[16]; /* that occur; 0 after the last */
    uint8_t file_sizes[8192]; /* a bit for each hash of a size that occurs */
};

void dio_catalog_init(struct dio_catalog *catalog, int root, int segments,
                      enum dio_catalog_memory memory);

/* Frees all its memory. It may be refreshed again. */
void dio_catalog_clear(struct dio_catalog *catalog);
int dio_catalog_refresh(struct dio_catalog *catalog);

/* Returns whether the next refresh will bring back entries that were forgotten. */
bool dio_catalog_recall(struct dio_catalog *catalog);

/* Each gives the first of the entries that match, in no order, or NULL. */
struct dio_catalog_entry *dio_catalog_by_name(struct dio_catalog *catalog, const char *name);
struct dio_catalog_entry *dio_catalog_by_inode(struct dio_catalog *catalog, uint64_t inode,
                                               uint64_t birth_ns);
struct dio_catalog_entry *dio_catalog_by_contents(struct dio_catalog *catalog, uint64_t size_bytes,
                                                  uint64_t first_checksum);
struct dio_catalog_entry *dio_catalog_next(const struct dio_catalog_entry *entry,
                                           enum dio_catalog_index index);

/* Whether any entry may be of that size. */
bool dio_catalog_may_have_size(const struct dio_catalog *catalog, uint64_t size_bytes);

/* The last commit known to have been published under `name`, or NULL. */
struct dio_catalog_entry *dio_catalog_last_published(struct dio_catalog *catalog, const char *name);

/* Needs no lock. The caller frees `*checksums`. */
int dio_catalog_load_checksums(const struct dio_catalog *catalog, const struct dio_seal *seal,
                               uint64_t **checksums);

static inline uint64_t dio_seal_chunk_count(const struct dio_seal *seal)
{
    return (seal->provenance.commit.size_bytes + seal->chunk_bytes - 1) / seal->chunk_bytes;
}

/* Names one commit, whichever daemon or epoch made it. Never 0. */
uint64_t dio_seal_version(const struct dio_seal *seal);

/*
 * An index over the commit log of every daemon on a directory. It is empty until it is first
 * refreshed, and a refresh reads only what has been appended since the last. Functions return a
 * negative errno, without a message.
 */
#pragma once

#include "base/parallel.h"
#include "core/list.h"
#include "core/table.h"
#include "store/group_commit.h"
#include "store/seal.h"
#include "store/segments.h"

#include <stdatomic.h>

enum dio_log_key {
    DIO_BY_STREAM, /* in any epoch */
    DIO_BY_NAME,
    DIO_BY_FILE,
    DIO_BY_CONTENTS,
    DIO_LOG_KEYS,
};

struct dio_log_entry {
    struct dio_table_entry by[DIO_LOG_KEYS];
    struct dio_list in_index;
    struct dio_seal seal;

    uint64_t keep_ns;
    bool is_expired; /* --keep has removed it, or was about to */
    char *name;      /* NULL until the sealed record has been met */
};

/* Where a segment's first damaged record lies. */
struct dio_damage {
    uint64_t segment, offset;
};

struct dio_log_index {
    int root;
    struct dio_parallel *parallel;
    atomic_uint_fast64_t *progress;
    struct dio_group_commit refreshes;

    pthread_mutex_t lock;  /* for the caller to hold, over the rest and the entries */
    uint64_t refreshed_ns; /* when the last refresh began, or 0 */
    uint64_t used_ns, clearings;
    uint64_t listing; /* a checksum of the segments' ids, as they were last listed */
    uint32_t refreshes_running;
    struct dio_list entries, cursors;
    struct dio_table tables[DIO_LOG_KEYS], cursors_by_segment;
    DIO_ARRAY(struct dio_damage) damage;
    bool contents_indexed;
    uint64_t chunk_sizes[16]; /* that occur; 0 after the last */
    uint8_t file_sizes[8192]; /* a bit for each hash of a size that occurs */
};

void dio_log_index_init(struct dio_log_index *index, int root, struct dio_parallel *parallel,
                        atomic_uint_fast64_t *progress);

/* Frees all its memory, unless it has been used since then. */
void dio_log_index_rest(struct dio_log_index *index, uint64_t used_before_ns);

/* Takes the lock, once the index has all that was appended before `since_ns`. After a failure it is
 * not held. No call on the file system is made with it. */
int dio_log_index_lock(struct dio_log_index *index, uint64_t since_ns);
void dio_log_index_unlock(struct dio_log_index *index);

/* Has the next who takes the lock refresh it. */
void dio_log_index_outdate(struct dio_log_index *index);

/* Each gives the first of the entries that match, in no order, or NULL. */
struct dio_log_entry *dio_log_by_stream(struct dio_log_index *index, struct dio_stream_id stream);
struct dio_log_entry *dio_log_by_name(struct dio_log_index *index, const char *name);
struct dio_log_entry *dio_log_by_file(struct dio_log_index *index, struct dio_file_id file);
struct dio_log_entry *dio_log_by_contents(struct dio_log_index *index, uint64_t size_bytes,
                                          uint64_t first_checksum);
struct dio_log_entry *dio_log_next(const struct dio_log_entry *entry, enum dio_log_key key);

/* Whether any entry may be of that size. */
bool dio_log_may_have_size(const struct dio_log_index *index, uint64_t size_bytes);

/* The last commit known to have been published under `name`, or NULL. */
struct dio_log_entry *dio_log_last_published(struct dio_log_index *index, const char *name);

/* A step as it stood at one moment, and checked reads of just those versions of its files.
 * Functions fail with a message. */
#pragma once

#include "arrays/index.h"
#include "derive/ledger.h"
#include "store/committed.h"
#include "store/survey.h"

/* One rank's file. */
struct dio_rank_part {
    struct dio_snapshot *snapshot;
    struct dio_writer writer;
    uint64_t size_bytes, version;
    struct dio_index index; /* once it is loaded; empty for plain bytes */
    mode_t mode;            /* likewise */
    gid_t group;
};

enum {
    DIO_OPEN_PARTS_MAX = 16 /* each may hold a chunk in memory */
};

/* It must not be moved. */
struct dio_snapshot {
    struct dio_catalog *catalog;
    struct dio_step_id step;
    uint64_t taken_ns;
    uint64_t version; /* names the commits that it is made of; 0 unless it is complete */
    DIO_ARRAY(struct dio_rank_part)
    rank_parts; /* by rank. A complete step has its writers' and no more */

    struct {
        const struct dio_rank_part *rank_part;
        struct dio_committed file;
    } open[DIO_OPEN_PARTS_MAX];
};

/* It must be freed even after a failure. */
int dio_snapshot_take(struct dio_snapshot *snapshot, struct dio_catalog *catalog,
                      struct dio_step_id step);
void dio_snapshot_free(struct dio_snapshot *snapshot);

int dio_rank_part_load_index(struct dio_rank_part *rank_part);

/* Its reads give -ESTALE if the file has been replaced. */
struct dio_source dio_rank_part_source(struct dio_rank_part *rank_part);

/* Folds bytes into a hash that is never 0. */
uint64_t dio_hash_more(uint64_t hash, const void *bytes, size_t size);
uint64_t dio_hash_text(uint64_t hash, const char *text);

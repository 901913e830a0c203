/* Copies parts of stored boxes into a box in memory, with few reads and in bounded memory.
 * Functions fail with a negative errno and a message. */
#pragma once

#include "arrays/variable.h"

/* Elements in memory, in C order. */
struct dio_target {
    const struct dio_box *box;
    size_t element_bytes;
    void *data;
};

/* `box` lies within both the tile and the target. */
struct dio_tile_part {
    const struct dio_tile *tile;
    struct dio_box box;
};

struct dio_rank_read {
    uint32_t rank;
    uint64_t offset;
    size_t size;
    void *data;
};

enum {
    DIO_GATHER_READS_MAX = 64
};

/* The files of a step's ranks. `read_all` may make its reads side by side. */
struct dio_rank_files {
    int (*read_all)(void *context, const struct dio_rank_read *reads, size_t count);
    void *context;
};

/* Sorts `parts`, so that those that lie close together in a file share a read. */
int dio_gather_all(struct dio_rank_files files, struct dio_tile_part *parts, size_t count,
                   struct dio_target target);

/* One part, of a tile that is in `file`. */
int dio_gather(struct dio_source file, const struct dio_tile *tile, const struct dio_box *part,
               struct dio_target target);

/*
 * A global array, put together from the ranks' indexes. Boxes may overlap, as ghost cells and
 * scalars that every rank writes do. Each element then comes from one box: the lowest rank's, and
 * of that rank's the last.
 *
 * Functions fail with a negative errno and a message.
 */
#pragma once

#include "arrays/index.h"

/* A box as it is stored. */
struct dio_tile {
    struct dio_box box;
    uint32_t rank;
    uint64_t offset;
};

/* Zeroed but for `name`, it has been found nowhere. Its owner frees `tiles`. */
struct dio_variable {
    const char *name;
    bool found;
    uint32_t first_rank; /* that has it */
    dart_info info;

    struct dio_tile *tiles;
    size_t tile_count;
};

/* Takes a rank's boxes of this variable: all that are not empty, or only those that touch `region`
 * if that is not NULL. Fails with -EINVAL if the rank disagrees with another on type or shape. */
int dio_variable_add(struct dio_variable *variable, uint32_t rank, const struct dio_index *index,
                     const struct dio_box *region);

/* Cuts `region` into parts that do not overlap, and visits each with the tile that it comes from,
 * or with NULL if nobody wrote it. Stops at the first result that is not 0, and returns it. */
typedef int dio_part_visitor(void *context, const struct dio_tile *tile,
                             const struct dio_box *part);
int dio_variable_each_part(const struct dio_variable *variable, const struct dio_box *region,
                           dio_part_visitor *visit, void *context);

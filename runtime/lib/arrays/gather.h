/* Copies a part of a stored box into a box in memory, with few reads and in bounded memory. */
#pragma once

#include "arrays/variable.h"

/* Elements in memory, in C order. */
struct dio_target {
    const struct dio_box *box;
    size_t element_bytes;
    void *data;
};

/* `part` lies within both the tile, which is in `file`, and the target. Fails with a message. */
int dio_gather(struct dio_source file, const struct dio_tile *tile, const struct dio_box *part,
               struct dio_target target);

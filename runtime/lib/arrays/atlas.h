/* The outlines of a complete step's parts, arranged so that a query need not look at them all. Any
 * thread may ask. For daemons: it ends the program if memory runs out. */
#pragma once

#include "arrays/outline.h"

struct dio_atlas;

struct dio_outlined_part {
    uint64_t version, size_bytes;
    bool has_outline; /* without one it may hold anything */
    uint32_t outline_bytes;
    const uint8_t *outline; /* borrowed */
};

/* Takes over `parts`, which are by rank. */
struct dio_atlas *dio_atlas_create(struct dio_outlined_part *parts, uint32_t writers);
void dio_atlas_destroy(struct dio_atlas *atlas); /* which may be NULL */

void dio_atlas_locate(struct dio_atlas *atlas, const struct dio_query *query,
                      struct dio_locations *page);

#include "client/fortran_section.h"

#include "core/base.h"

#include <string.h>

struct dio_walk dio_walk_start(const struct dio_section *section)
{
    struct dio_walk walk = {.section = section, .run = section->first};
    walk.size_bytes = walk.run_bytes = section->element_bytes;
    for (int dimension = 0; dimension < section->rank; dimension++) {
        int64_t extent = section->extents[dimension];
        bool adjoins = extent == 1 || section->strides_bytes[dimension] == (int64_t)walk.run_bytes;
        walk.size_bytes *= (size_t)extent;
        if (adjoins && walk.inner_rank == dimension) {
            walk.inner_rank++;
            walk.run_bytes = walk.size_bytes;
        }
    }
    walk.run_bytes = dio_min(walk.run_bytes, walk.size_bytes); /* an empty section is contiguous */
    return walk;
}

static void next_run(struct dio_walk *walk)
{
    const struct dio_section *section = walk->section;
    walk->passed_bytes = 0;
    for (int dimension = walk->inner_rank; dimension < section->rank; dimension++) {
        if (++walk->indices[dimension] < section->extents[dimension]) {
            walk->run += section->strides_bytes[dimension];
            return;
        }
        walk->run -= section->strides_bytes[dimension] * (section->extents[dimension] - 1);
        walk->indices[dimension] = 0;
    }
}

uint8_t *dio_walk_take(struct dio_walk *walk, size_t size_bytes)
{
    uint8_t *place = walk->run + walk->passed_bytes;
    walk->passed_bytes += size_bytes;
    if (walk->passed_bytes == walk->run_bytes)
        next_run(walk);
    return place;
}

void dio_walk_gather(struct dio_walk *walk, uint8_t *packed, size_t size_bytes)
{
    for (size_t done = 0, part; done < size_bytes; done += part) {
        part = dio_min(size_bytes - done, walk->run_bytes - walk->passed_bytes);
        memcpy(packed + done, dio_walk_take(walk, part), part);
    }
}

void dio_walk_scatter(struct dio_walk *walk, const uint8_t *packed, size_t size_bytes)
{
    for (size_t done = 0, part; done < size_bytes; done += part) {
        part = dio_min(size_bytes - done, walk->run_bytes - walk->passed_bytes);
        memcpy(dio_walk_take(walk, part), packed + done, part);
    }
}

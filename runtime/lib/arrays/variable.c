#include "arrays/variable.h"

#include "base/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int agree(struct dio_variable *variable, uint32_t rank, const struct dio_entry *entry)
{
    dart_info *info = &variable->info;
    int ndim = entry->box.ndim;
    if (!variable->found) {
        variable->found = true;
        variable->first_rank = rank;
        *info = (dart_info){entry->type, ndim};
        memcpy(info->shape, entry->shape, sizeof info->shape);
    }
    bool same_shape = info->ndim == ndim && !memcmp(info->shape, entry->shape, sizeof info->shape);
    if (same_shape && info->type == entry->type)
        return 0;
    return dio_fail(-EINVAL,
                    "ranks disagree on the %s of %s: rank %" PRIu32 " has %s %s, and rank %" PRIu32
                    " %s %s",
                    same_shape ? "type" : "shape", variable->name, variable->first_rank,
                    dio_type_name(info->type), dio_format_dims(info->ndim, info->shape).text, rank,
                    dio_type_name(entry->type), dio_format_dims(ndim, entry->shape).text);
}

/* The capacity is the next power of two. */
static int add_tile(struct dio_variable *variable, struct dio_tile tile)
{
    size_t count = variable->tile_count;
    if ((count & (count - 1)) == 0) {
        struct dio_tile *grown = reallocarray(variable->tiles, dio_max(1, 2 * count), sizeof tile);
        if (!grown)
            return dio_fail(-ENOMEM, "out of memory");
        variable->tiles = grown;
    }
    variable->tiles[variable->tile_count++] = tile;
    return 0;
}

static bool is_wanted(const struct dio_box *box, const struct dio_box *region)
{
    if (!region)
        return dio_box_volume(box) > 0;
    return region->ndim == box->ndim && dio_box_intersect(box, region, NULL);
}

int dio_variable_add(struct dio_variable *variable, uint32_t rank, const struct dio_index *index,
                     const struct dio_box *region)
{
    int error = 0;
    size_t position = 0;
    for (struct dio_entry entry; !error && dio_index_next(index, &position, &entry);) {
        if (!dio_entry_is_box_of(&entry, variable->name))
            continue;
        error = agree(variable, rank, &entry);
        if (!error && is_wanted(&entry.box, region))
            error = add_tile(variable, (struct dio_tile){entry.box, rank, entry.offset});
    }
    return error;
}

struct walk {
    dio_part_visitor *visit;
    void *context;
    uint64_t dice;
};

static bool precedes(const struct dio_tile *a, const struct dio_tile *b)
{
    return a->rank != b->rank ? a->rank < b->rank : a->offset > b->offset;
}

/* Moves the tiles that touch `region` to the front, and returns how many they are. */
static size_t sift(const struct dio_tile **tiles, size_t count, const struct dio_box *region)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const struct dio_tile *tile = tiles[i];
        if (!dio_box_intersect(&tile->box, region, NULL))
            continue;
        tiles[i] = tiles[kept];
        tiles[kept++] = tile;
    }
    return kept;
}

/* Cuts `region` in two along a face of `box`, which touches it and does not contain it. The cut is
 * across the slowest dimension that can be had, so that parts stay contiguous. */
static struct dio_box split(struct dio_box *region, const struct dio_box *box)
{
    struct dio_box front = *region;
    for (int d = 0; d < region->ndim; d++) {
        uint64_t end = region->start[d] + region->count[d];
        uint64_t face =
            box->start[d] > region->start[d] ? box->start[d] : box->start[d] + box->count[d];
        if (face >= end)
            continue;
        front.count[d] = face - region->start[d];
        region->start[d] = face;
        region->count[d] = end - face;
        break;
    }
    return front;
}

/* Like quicksort, with a random tile for a pivot: the depth is logarithmic in whatever order the
 * ranks lie. */
// NOLINTNEXTLINE(misc-no-recursion)
static int walk_region(struct walk *walk, const struct dio_tile **tiles, size_t count,
                       struct dio_box region)
{
    while ((count = sift(tiles, count, &region)) > 0) {
        const struct dio_tile *best = tiles[0];
        for (size_t i = 1; i < count; i++)
            best = precedes(tiles[i], best) ? tiles[i] : best;
        if (dio_box_contains(&best->box, &region))
            return walk->visit(walk->context, best, &region);
        walk->dice = walk->dice * 6364136223846793005U + 1442695040888963407U;
        const struct dio_tile *pivot = tiles[(walk->dice >> 32) % count];
        struct dio_box front =
            split(&region, dio_box_contains(&pivot->box, &region) ? &best->box : &pivot->box);
        int result = walk_region(walk, tiles, count, front);
        if (result)
            return result;
    }
    return walk->visit(walk->context, NULL, &region);
}

int dio_variable_each_part(const struct dio_variable *variable, const struct dio_box *region,
                           dio_part_visitor *visit, void *context)
{
    if (dio_box_volume(region) == 0)
        return 0;
    const struct dio_tile **tiles = calloc(variable->tile_count + 1, sizeof(void *));
    if (!tiles)
        return dio_fail(-ENOMEM, "out of memory");
    for (size_t i = 0; i < variable->tile_count; i++)
        tiles[i] = &variable->tiles[i];
    int result = walk_region(&(struct walk){visit, context}, tiles, variable->tile_count, *region);
    free(tiles);
    return result;
}

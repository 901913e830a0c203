/* index: the least and the greatest value of each block of a variable, for `dartio query`. A block
 * is a slab of one rank's box, so it is one stretch of one file, which skipping it leaves unread.
 */
#include "common/hooks.h"
#include "common/json.h"

#include <stdlib.h>

/* Blocks grow rather than become many more than this, so a query can hold the index in memory. */
#define BLOCKS_WANTED_MAX 65536

struct settings {
    const char *variable;
    uint64_t block_elements;
};

static int create(const dart_parameter *given, size_t count, void **state,
                  dart_complaint *complaint)
{
    struct settings settings = {.block_elements = 65536};
    const char *block = NULL;
    const struct parameter known[] = {{"block", &block}, {"variable", &settings.variable}, {NULL}};
    int error = match_parameters(given, count, known, complaint);
    if (!error)
        error = parse_count("block", block, UINT32_MAX, &settings.block_elements, complaint);
    return error ? error : keep_state(&settings, sizeof settings, state, complaint);
}

/* Cuts a part into blocks of at most so many elements, which follow one another in its C order. */
struct blocks {
    const dart_part *part;
    int ndim;
    uint64_t full[DART_MAX_DIMS]; /* the count of a block that the part's end does not cut */
    uint64_t start[DART_MAX_DIMS], count[DART_MAX_DIMS];
};

static struct blocks first_block(const dart_part *part, int ndim, uint64_t elements)
{
    struct blocks blocks = {part, ndim};
    for (int d = ndim - 1; d >= 0; d--) {
        blocks.start[d] = part->start[d];
        blocks.count[d] = blocks.full[d] = part->count[d] < elements ? part->count[d] : elements;
        elements /= blocks.full[d];
    }
    return blocks;
}

static bool next_block(struct blocks *blocks)
{
    for (int d = blocks->ndim - 1; d >= 0; d--) {
        blocks->start[d] += blocks->count[d];
        uint64_t left = blocks->part->start[d] + blocks->part->count[d] - blocks->start[d];
        blocks->count[d] = left && left < blocks->full[d] ? left : blocks->full[d];
        if (left)
            return true;
        blocks->start[d] = blocks->part->start[d];
    }
    return false;
}

static void measure_batch(void *context, const struct batch *batch)
{
    struct extent *total = context, extent = *total;
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->kind != REAL || !isnan(batch->numbers[i].as_real))
            extent_add(&extent, batch->kind, batch->numbers[i]);
    }
    *total = extent;
}

static int index_block(struct dio_json *json, dart_job *job, const dart_variable *variable,
                       const struct blocks *block)
{
    struct extent extent = {0};
    int error = scan_box(job, variable, block->start, block->count, measure_batch, &extent);
    dio_json_begin_object(json, NULL);
    dio_json_integers(json, "start", block->start, (size_t)block->ndim);
    dio_json_integers(json, "count", block->count, (size_t)block->ndim);
    json_extent(json, extent, type_of(variable)->kind);
    dio_json_end(json);
    return error;
}

static int index_variable(struct dio_json *json, dart_job *job, const dart_variable *variable,
                          uint64_t block_elements)
{
    uint64_t least = written_elements(variable) / BLOCKS_WANTED_MAX;
    block_elements = block_elements < least ? least : block_elements;
    json_begin_variable(json, variable);
    dio_json_begin_array(json, "blocks");
    int error = 0;
    for (size_t i = 0; i < variable->part_count && !error; i++) {
        struct blocks block = first_block(&variable->parts[i], variable->info.ndim, block_elements);
        do
            error = index_block(json, job, variable, &block);
        while (!error && next_block(&block));
    }
    dio_json_end(json);
    dio_json_end(json);
    return error;
}

static int combine(void *state, dart_job *job, dart_complaint *complaint)
{
    const struct settings *settings = state;
    struct dio_json json;
    struct chosen chosen;
    int error = choose_variables(job, settings->variable, &chosen, complaint);
    error = error ? error : json_begin_step(&json, job, 4, complaint);
    if (error)
        return error;
    for (; !error && chosen.first < chosen.end; chosen.first++) {
        if (type_of(chosen.first)->components == 1) /* complex numbers have no order */
            error = index_variable(&json, job, chosen.first, settings->block_elements);
    }
    dio_json_end(&json);
    dio_json_integer(&json, "version", job->version);
    return json_end_step(&json, error, complaint);
}

const dart_operator dartio_operator = {
    .version = DART_OPERATOR_VERSION,
    .name = "index",
    .create = create,
    .destroy = free,
    .combine = combine,
    .suffix = "index.json",
};

#include "arrays/gather.h"

#include "base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Short runs are read together, with the gaps between them: a read costs a round trip, and the
 * destination checks a whole chunk for it anyway. Long ones are read straight into place. */
#define GAP_MAX_BYTES DIO_MIB
#define LONG_RUN_BYTES DIO_MIB
#define SCRATCH_BYTES (8 * DIO_MIB)

/* A part, as a series of runs that are contiguous both in the file and in memory. */
struct runs {
    int ndim; /* of the dimensions that are left outside a run */
    uint64_t run_bytes;
    uint64_t count[DART_MAX_DIMS], index[DART_MAX_DIMS];
    uint64_t file_stride[DART_MAX_DIMS], memory_stride[DART_MAX_DIMS];
    uint64_t file_offset, memory_offset; /* of the present run */
    bool over;
};

static struct runs first_run(const struct dio_tile *tile, const struct dio_box *part,
                             const struct dio_target *target)
{
    struct runs runs = {part->ndim, target->element_bytes, .file_offset = tile->offset};
    uint64_t file_stride = runs.run_bytes, memory_stride = runs.run_bytes;
    for (int d = part->ndim - 1; d >= 0; d--) {
        if (runs.ndim == d + 1 && file_stride == runs.run_bytes &&
            memory_stride == runs.run_bytes) {
            runs.run_bytes *= part->count[d];
            runs.ndim = d;
        }
        runs.count[d] = part->count[d];
        runs.file_stride[d] = file_stride;
        runs.memory_stride[d] = memory_stride;
        runs.file_offset += (part->start[d] - tile->box.start[d]) * file_stride;
        runs.memory_offset += (part->start[d] - target->box->start[d]) * memory_stride;
        file_stride *= tile->box.count[d];
        memory_stride *= target->box->count[d];
    }
    return runs;
}

static void next_run(struct runs *runs)
{
    for (int d = runs->ndim - 1; d >= 0; d--) {
        runs->file_offset += runs->file_stride[d];
        runs->memory_offset += runs->memory_stride[d];
        if (++runs->index[d] < runs->count[d])
            return;
        runs->index[d] = 0;
        runs->file_offset -= runs->count[d] * runs->file_stride[d];
        runs->memory_offset -= runs->count[d] * runs->memory_stride[d];
    }
    runs->over = true;
}

/* The runs of many parts, one part after the other. */
struct cursor {
    const struct dio_tile_part *part, *end;
    const struct dio_target *target;
    struct runs runs;
};

static void advance(struct cursor *cursor)
{
    next_run(&cursor->runs);
    if (cursor->runs.over && ++cursor->part < cursor->end)
        cursor->runs = first_run(cursor->part->tile, &cursor->part->box, cursor->target);
}

/* Reads that are made side by side. Those of several runs go through the scratch space. */
struct batch {
    size_t count;
    struct dio_rank_read reads[DIO_GATHER_READS_MAX];
    uint64_t run_counts[DIO_GATHER_READS_MAX];
    uint64_t scratch_bytes;
};

static bool is_close(const struct dio_rank_read *read, const struct cursor *cursor)
{
    const struct runs *runs = &cursor->runs;
    return cursor->part < cursor->end && cursor->part->tile->rank == read->rank &&
           runs->run_bytes < LONG_RUN_BYTES && runs->file_offset >= read->offset &&
           runs->file_offset - read->offset <= read->size + GAP_MAX_BYTES;
}

/* Returns false if the scratch space has cut the read short. */
static bool plan_read(struct batch *batch, struct cursor *cursor)
{
    const struct runs *runs = &cursor->runs;
    struct dio_rank_read read = {cursor->part->tile->rank, runs->file_offset, runs->run_bytes,
                                 (uint8_t *)cursor->target->data + runs->memory_offset};
    bool is_long = read.size >= LONG_RUN_BYTES, fits = true;
    uint64_t run_count = 1;
    for (advance(cursor); !is_long && is_close(&read, cursor); advance(cursor), run_count++) {
        uint64_t size = dio_max(read.size, runs->file_offset + runs->run_bytes - read.offset);
        fits = size <= SCRATCH_BYTES - batch->scratch_bytes;
        if (!fits)
            break;
        read.size = size;
    }
    batch->scratch_bytes += run_count > 1 ? read.size : 0;
    batch->run_counts[batch->count] = run_count;
    batch->reads[batch->count++] = read;
    return fits;
}

static void place_in_scratch(struct batch *batch, uint8_t *scratch)
{
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->run_counts[i] > 1) {
            batch->reads[i].data = scratch;
            scratch += batch->reads[i].size;
        }
    }
}

/* `cursor` is where the batch began. */
static void scatter(const struct batch *batch, struct cursor cursor)
{
    const struct runs *runs = &cursor.runs;
    for (size_t i = 0; i < batch->count; i++) {
        const struct dio_rank_read *read = &batch->reads[i];
        for (uint64_t run = 0; run < batch->run_counts[i]; run++, advance(&cursor)) {
            if (batch->run_counts[i] > 1)
                memcpy((uint8_t *)cursor.target->data + runs->memory_offset,
                       (uint8_t *)read->data + (runs->file_offset - read->offset), runs->run_bytes);
        }
    }
}

static int gather_batch(struct dio_rank_files files, struct cursor *cursor)
{
    const struct cursor first = *cursor;
    struct batch batch = {0};
    while (plan_read(&batch, cursor) && cursor->part < cursor->end &&
           batch.count < DIO_GATHER_READS_MAX)
        continue;
    uint8_t *scratch = malloc(batch.scratch_bytes + 1);
    if (!scratch)
        return dio_fail(-ENOMEM, "out of memory");
    place_in_scratch(&batch, scratch);
    int error = files.read_all(files.context, batch.reads, batch.count);
    if (!error)
        scatter(&batch, first);
    free(scratch);
    return error;
}

static int compare_places(const void *left, const void *right)
{
    const struct dio_tile_part *a = left, *b = right;
    int order = dio_compare(a->tile->rank, b->tile->rank);
    order = order ? order : dio_compare(a->tile->offset, b->tile->offset);
    for (int d = 0; order == 0 && d < a->box.ndim; d++)
        order = dio_compare(a->box.start[d], b->box.start[d]);
    return order;
}

int dio_gather_all(struct dio_rank_files files, struct dio_tile_part *parts, size_t count,
                   struct dio_target target)
{
    if (count == 0)
        return 0;
    qsort(parts, count, sizeof *parts, compare_places);
    struct cursor cursor = {parts, parts + count, &target,
                            first_run(parts->tile, &parts->box, &target)};
    int error = 0;
    while (cursor.part < cursor.end && !error)
        error = gather_batch(files, &cursor);
    return error;
}

static int read_in_turn(void *context, const struct dio_rank_read *reads, size_t count)
{
    const struct dio_source *file = context;
    int error = 0;
    for (size_t i = 0; i < count && !error; i++)
        error = file->read(file->context, reads[i].data, reads[i].size, reads[i].offset);
    return error;
}

int dio_gather(struct dio_source file, const struct dio_tile *tile, const struct dio_box *part,
               struct dio_target target)
{
    return dio_gather_all((struct dio_rank_files){read_in_turn, &file},
                          &(struct dio_tile_part){tile, *part}, 1, target);
}

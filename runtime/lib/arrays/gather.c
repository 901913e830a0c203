#include "arrays/gather.h"

#include "base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Runs shorter than this are read together, gaps and all: a read costs a round trip, and the
 * destination checks a whole chunk for it anyway. */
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

/* How much of the file holds the next runs that fit in the scratch space: one at least. */
static uint64_t batch_bytes(struct runs runs)
{
    uint64_t start = runs.file_offset, size = 0;
    do {
        size = runs.file_offset + runs.run_bytes - start;
        next_run(&runs);
    } while (!runs.over && runs.file_offset + runs.run_bytes - start <= SCRATCH_BYTES);
    return size;
}

static int gather_batch(struct dio_source file, struct runs *runs, uint8_t *data)
{
    uint64_t start = runs->file_offset, size = batch_bytes(*runs);
    if (size == runs->run_bytes) {
        int error = file.read(file.context, data + runs->memory_offset, size, start);
        next_run(runs);
        return error;
    }
    uint8_t *scratch = malloc(size);
    if (!scratch)
        return dio_fail(-ENOMEM, "out of memory");
    int error = file.read(file.context, scratch, size, start);
    for (; !error && !runs->over && runs->file_offset < start + size; next_run(runs))
        memcpy(data + runs->memory_offset, scratch + (runs->file_offset - start), runs->run_bytes);
    free(scratch);
    return error;
}

int dio_gather(struct dio_source file, const struct dio_tile *tile, const struct dio_box *part,
               struct dio_target target)
{
    int error = 0;
    for (struct runs runs = first_run(tile, part, &target); !runs.over && !error;)
        error = gather_batch(file, &runs, target.data);
    return error;
}

#include "arrays/box.h"

#include <inttypes.h>
#include <stdio.h>

static const struct {
    const char *name;
    size_t bytes;
} types[] = {
    {"unknown", 0},
    [DART_INT8] = {"int8", 1},
    [DART_INT16] = {"int16", 2},
    [DART_INT32] = {"int32", 4},
    [DART_INT64] = {"int64", 8},
    [DART_UINT8] = {"uint8", 1},
    [DART_UINT16] = {"uint16", 2},
    [DART_UINT32] = {"uint32", 4},
    [DART_UINT64] = {"uint64", 8},
    [DART_FLOAT32] = {"float32", 4},
    [DART_FLOAT64] = {"float64", 8},
    [DART_COMPLEX64] = {"complex64", 8},
    [DART_COMPLEX128] = {"complex128", 16},
    [DART_TEXT] = {"text", 1},
};

static size_t row_of(dart_type type)
{
    return (size_t)type < DIO_COUNT(types) ? (size_t)type : 0;
}

size_t dio_type_bytes(dart_type type)
{
    return types[row_of(type)].bytes;
}

const char *dio_type_name(dart_type type)
{
    return types[row_of(type)].name;
}

struct dio_box dio_box_make(int ndim, const uint64_t *start, const uint64_t *count)
{
    struct dio_box box = {ndim};
    for (int d = 0; d < ndim; d++) {
        box.start[d] = start ? start[d] : 0;
        box.count[d] = count[d];
    }
    return box;
}

uint64_t dio_box_volume(const struct dio_box *box)
{
    uint64_t volume = 1;
    bool overflows = false;
    for (int d = 0; d < box->ndim; d++) {
        if (box->count[d] == 0)
            return 0;
        overflows |= __builtin_mul_overflow(volume, box->count[d], &volume);
    }
    return overflows ? UINT64_MAX : volume;
}

int dio_box_overhang(const struct dio_box *box, const uint64_t *shape)
{
    for (int d = 0; d < box->ndim; d++) {
        if (box->start[d] > shape[d] || box->count[d] > shape[d] - box->start[d])
            return d;
    }
    return -1;
}

bool dio_box_intersect(const struct dio_box *a, const struct dio_box *b, struct dio_box *common)
{
    for (int d = 0; d < a->ndim; d++) {
        uint64_t start = dio_max(a->start[d], b->start[d]);
        uint64_t end = dio_min(a->start[d] + a->count[d], b->start[d] + b->count[d]);
        if (start >= end)
            return false;
        if (common) {
            common->start[d] = start;
            common->count[d] = end - start;
        }
    }
    if (common)
        common->ndim = a->ndim;
    return true;
}

bool dio_box_contains(const struct dio_box *outer, const struct dio_box *inner)
{
    for (int d = 0; d < outer->ndim; d++) {
        if (inner->start[d] < outer->start[d] ||
            inner->start[d] + inner->count[d] > outer->start[d] + outer->count[d])
            return false;
    }
    return true;
}

struct dio_dims_text dio_format_dims(int ndim, const uint64_t *dims)
{
    struct dio_dims_text result = {"("};
    char *end = result.text + 1;
    for (int d = 0; d < ndim; d++)
        end += sprintf(end, "%s%" PRIu64, d > 0 ? ", " : "", dims[d]);
    *end = ')';
    return result;
}

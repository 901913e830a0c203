#include "arrays/box.h"

#include "core/packer.h"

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
    [DART_BOOL] = {"bool", 1},
    [DART_FLOAT16] = {"float16", 2},
    [DART_BFLOAT16] = {"bfloat16", 2},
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

struct dio_box dio_box_hull(const struct dio_box *a, const struct dio_box *b)
{
    if (dio_box_volume(a) == 0 || dio_box_volume(b) == 0)
        return dio_box_volume(a) == 0 ? *b : *a;
    struct dio_box hull = {a->ndim};
    for (int d = 0; d < a->ndim; d++) {
        hull.start[d] = dio_min(a->start[d], b->start[d]);
        hull.count[d] =
            dio_max(a->start[d] + a->count[d], b->start[d] + b->count[d]) - hull.start[d];
    }
    return hull;
}

/* LEB128, of at most nine bytes. */
static void pack_varint(struct dio_packer *packer, uint64_t *value)
{
    uint64_t rest = *value, decoded = 0;
    uint8_t byte = 0x80;
    for (unsigned shift = 0; (byte & 0x80) && !packer->failed; shift += 7, rest >>= 7) {
        byte = (uint8_t)((rest & 0x7f) | (rest > 0x7f ? 0x80 : 0));
        dio_pack_u8(packer, &byte);
        dio_pack_require(packer, shift < 56 || byte < 0x80);
        decoded |= (uint64_t)(byte & 0x7f) << shift;
    }
    *value = decoded;
}

void dio_pack_box(struct dio_packer *packer, struct dio_box *box)
{
    uint8_t ndim = (uint8_t)box->ndim;
    dio_pack_u8(packer, &ndim);
    dio_pack_require(packer, ndim <= DART_MAX_DIMS);
    box->ndim = packer->failed ? 0 : ndim;
    for (int d = 0; d < box->ndim; d++) {
        pack_varint(packer, &box->start[d]);
        pack_varint(packer, &box->count[d]);
    }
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

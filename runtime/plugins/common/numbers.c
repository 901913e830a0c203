#include "common/numbers.h"

#include "base/half.h"

const struct element_type *type_of(const dart_variable *variable)
{
    static const struct element_type types[] = {
        [DART_INT8] = {"int8", "i1", SIGNED, false, 1},
        [DART_INT16] = {"int16", "i2", SIGNED, false, 1},
        [DART_INT32] = {"int32", "i4", SIGNED, false, 1},
        [DART_INT64] = {"int64", "i8", SIGNED, false, 1},
        [DART_UINT8] = {"uint8", "u1", UNSIGNED, false, 1},
        [DART_UINT16] = {"uint16", "u2", UNSIGNED, false, 1},
        [DART_UINT32] = {"uint32", "u4", UNSIGNED, false, 1},
        [DART_UINT64] = {"uint64", "u8", UNSIGNED, false, 1},
        [DART_FLOAT32] = {"float32", "f4", REAL, true, 1},
        [DART_FLOAT64] = {"float64", "f8", REAL, false, 1},
        [DART_COMPLEX64] = {"complex64", "c8", REAL, true, 2},
        [DART_COMPLEX128] = {"complex128", "c16", REAL, false, 2},
        [DART_BOOL] = {"bool", "b1", UNSIGNED, false, 1},
        [DART_FLOAT16] = {"float16", "f2", REAL, true, 1},
        [DART_BFLOAT16] = {"bfloat16", "f4", REAL, true, 1},
    };
    return &types[variable->info.type];
}

uint64_t volume_of(int ndim, const uint64_t *count)
{
    uint64_t volume = 1;
    for (int d = 0; d < ndim; d++)
        volume *= count[d];
    return volume;
}

uint64_t written_elements(const dart_variable *variable)
{
    uint64_t total = 0;
    for (size_t i = 0; i < variable->part_count; i++)
        total += volume_of(variable->info.ndim, variable->parts[i].count);
    return total;
}

#define WIDEN(stored, convert, field, components)                                                  \
    for (size_t i = 0; i < batch->count; i++)                                                      \
    batch->numbers[i].field =                                                                      \
        convert(((const stored *)elements)[(first + i) * (components) + component])

static void widen(struct batch *batch, dart_type type, const void *elements, size_t first)
{
    size_t component = (size_t)batch->component;
    // clang-format off
    switch (type) {
    case DART_INT8:       WIDEN(int8_t,   (int64_t),          as_signed,   1); break;
    case DART_INT16:      WIDEN(int16_t,  (int64_t),          as_signed,   1); break;
    case DART_INT32:      WIDEN(int32_t,  (int64_t),          as_signed,   1); break;
    case DART_INT64:      WIDEN(int64_t,  (int64_t),          as_signed,   1); break;
    case DART_UINT8:      WIDEN(uint8_t,  (uint64_t),         as_unsigned, 1); break;
    case DART_UINT16:     WIDEN(uint16_t, (uint64_t),         as_unsigned, 1); break;
    case DART_UINT32:     WIDEN(uint32_t, (uint64_t),         as_unsigned, 1); break;
    case DART_UINT64:     WIDEN(uint64_t, (uint64_t),         as_unsigned, 1); break;
    case DART_FLOAT32:    WIDEN(float,    (double),           as_real,     1); break;
    case DART_FLOAT64:    WIDEN(double,   (double),           as_real,     1); break;
    case DART_COMPLEX64:  WIDEN(float,    (double),           as_real,     2); break;
    case DART_COMPLEX128: WIDEN(double,   (double),           as_real,     2); break;
    case DART_BOOL:       WIDEN(uint8_t,  (bool),             as_unsigned, 1); break;
    case DART_FLOAT16:    WIDEN(uint16_t, dio_widen_float16,  as_real,     1); break;
    case DART_BFLOAT16:   WIDEN(uint16_t, dio_widen_bfloat16, as_real,     1); break;
    case DART_TEXT:       break;
    }
    // clang-format on
}

struct scan {
    batch_visitor *visit;
    void *context;
};

static int scan_piece(void *context, const dart_variable *variable, const dart_piece *piece)
{
    const struct scan *scan = context;
    const struct element_type *type = type_of(variable);
    struct batch batch = {type->kind};
    size_t room = sizeof batch.numbers / sizeof *batch.numbers;
    for (size_t first = 0; first < piece->element_count; first += room) {
        batch.count = piece->element_count - first < room ? piece->element_count - first : room;
        for (batch.component = 0; batch.component < type->components; batch.component++) {
            widen(&batch, variable->info.type, piece->elements, first);
            scan->visit(scan->context, &batch);
        }
    }
    return 0;
}

int scan_box(dart_job *job, const dart_variable *variable, const uint64_t *start,
             const uint64_t *count, batch_visitor *visit, void *context)
{
    return job->walk(job, variable, start, count, scan_piece, &(struct scan){visit, context});
}

int scan_variable(dart_job *job, const dart_variable *variable, batch_visitor *visit, void *context)
{
    int error = 0;
    for (size_t i = 0; i < variable->part_count && !error; i++) {
        const dart_part *part = &variable->parts[i];
        error = scan_box(job, variable, part->start, part->count, visit, context);
    }
    return error;
}

static union number from_key(enum kind kind, uint64_t key)
{
    if (kind == UNSIGNED)
        return (union number){.as_unsigned = key};
    return (union number){.as_unsigned = kind == REAL && !(key & SIGN_BIT) ? ~key : key ^ SIGN_BIT};
}

union number extent_min(struct extent extent, enum kind kind)
{
    return from_key(kind, ~extent.inverted_min);
}

union number extent_max(struct extent extent, enum kind kind)
{
    return from_key(kind, extent.max);
}

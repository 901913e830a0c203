#include "arrays/totals.h"

#include "base/half.h"

#include <math.h>
#include <string.h>

#define COUNTS_NOTE "summary/counts"
#define RANGE_NOTE "summary/range"
#define SUM_NOTE "summary/sum"

/* Reals are summed in runs, which loses far less than one running sum does. */
#define RUN_ELEMENTS 4096

static bool is_integer(dart_type type)
{
    return type <= DART_UINT64 || type == DART_BOOL;
}

static bool is_complex(dart_type type)
{
    return type == DART_COMPLEX64 || type == DART_COMPLEX128;
}

static bool has_range(const struct dio_totals *totals)
{
    return totals->count > totals->nans && !is_complex(totals->type);
}

static bool is_less(dart_type type, union dio_number a, union dio_number b)
{
    return is_integer(type) ? a.integer < b.integer : a.parts[0] < b.parts[0];
}

void dio_totals_add(struct dio_totals *totals, const struct dio_totals *more)
{
    dart_type type = totals->type;
    if (has_range(more) && (!has_range(totals) || is_less(type, more->min, totals->min)))
        totals->min = more->min;
    if (has_range(more) && (!has_range(totals) || is_less(type, totals->max, more->max)))
        totals->max = more->max;
    if (is_integer(type)) {
        /* Notes come from a file, and false ones must not make this undefined. */
        (void)__builtin_add_overflow(totals->sum.integer, more->sum.integer, &totals->sum.integer);
    } else {
        totals->sum.parts[0] += more->sum.parts[0];
        totals->sum.parts[1] += more->sum.parts[1];
    }
    totals->count += more->count;
    totals->nans += more->nans;
}

/* Each of these fills in the totals of a run, whose count is set and not 0. */
typedef void scanner(const void *elements, struct dio_totals *run);

#define INTEGER_SCANNER(name, element, wide)                                                       \
    static void name(const void *elements, struct dio_totals *run)                                 \
    {                                                                                              \
        const element *values = elements;                                                          \
        element min = values[0], max = values[0];                                                  \
        wide sum = 0;                                                                              \
        for (uint64_t i = 0; i < run->count; i++) {                                                \
            min = (element)(values[i] < min ? values[i] : min);                                    \
            max = (element)(values[i] > max ? values[i] : max);                                    \
            sum += values[i];                                                                      \
        }                                                                                          \
        run->min.integer = +min;                                                                   \
        run->max.integer = +max;                                                                   \
        run->sum.integer = sum;                                                                    \
    }

/* A NaN is never compared, for that stops a program that traps invalid operations. */
#define REAL_SCANNER(name, element, width, to_double)                                              \
    static void name(const void *elements, struct dio_totals *run)                                 \
    {                                                                                              \
        const element *values = elements;                                                          \
        double min = INFINITY, max = -INFINITY, sum = 0, imaginary_sum = 0;                        \
        for (uint64_t i = 0; i < run->count; i++, values += (width)) {                             \
            double real = to_double(values[0]), imaginary = to_double(values[(width)-1]);          \
            if (isunordered(real, imaginary)) {                                                    \
                run->nans++;                                                                       \
                continue;                                                                          \
            }                                                                                      \
            min = real < min ? real : min;                                                         \
            max = real > max ? real : max;                                                         \
            sum += real;                                                                           \
            imaginary_sum += (width) == 2 ? imaginary : 0;                                         \
        }                                                                                          \
        run->min.parts[0] = min;                                                                   \
        run->max.parts[0] = max;                                                                   \
        run->sum = (union dio_number){.parts = {sum, imaginary_sum}};                              \
    }

INTEGER_SCANNER(scan_int8, int8_t, int64_t)
INTEGER_SCANNER(scan_int16, int16_t, int64_t)
INTEGER_SCANNER(scan_int32, int32_t, int64_t)
INTEGER_SCANNER(scan_int64, int64_t, __int128)
INTEGER_SCANNER(scan_uint8, uint8_t, int64_t)
INTEGER_SCANNER(scan_uint16, uint16_t, int64_t)
INTEGER_SCANNER(scan_uint32, uint32_t, int64_t)
INTEGER_SCANNER(scan_uint64, uint64_t, __int128)
REAL_SCANNER(scan_float16, uint16_t, 1, dio_widen_float16)
REAL_SCANNER(scan_bfloat16, uint16_t, 1, dio_widen_bfloat16)
REAL_SCANNER(scan_float32, float, 1, (double))
REAL_SCANNER(scan_float64, double, 1, (double))
REAL_SCANNER(scan_complex64, float, 2, (double))
REAL_SCANNER(scan_complex128, double, 2, (double))

static const struct {
    scanner *scan;
    dart_type range_type, sum_type; /* of the notes */
} kinds[] = {
    [DART_INT8] = {scan_int8, DART_INT64, DART_UINT64},
    [DART_INT16] = {scan_int16, DART_INT64, DART_UINT64},
    [DART_INT32] = {scan_int32, DART_INT64, DART_UINT64},
    [DART_INT64] = {scan_int64, DART_INT64, DART_UINT64},
    [DART_UINT8] = {scan_uint8, DART_UINT64, DART_UINT64},
    [DART_UINT16] = {scan_uint16, DART_UINT64, DART_UINT64},
    [DART_UINT32] = {scan_uint32, DART_UINT64, DART_UINT64},
    [DART_UINT64] = {scan_uint64, DART_UINT64, DART_UINT64},
    [DART_FLOAT32] = {scan_float32, DART_FLOAT64, DART_FLOAT64},
    [DART_FLOAT64] = {scan_float64, DART_FLOAT64, DART_FLOAT64},
    [DART_COMPLEX64] = {scan_complex64, .sum_type = DART_FLOAT64},
    [DART_COMPLEX128] = {scan_complex128, .sum_type = DART_FLOAT64},
    [DART_BOOL] = {scan_uint8, DART_UINT64, DART_UINT64},
    [DART_FLOAT16] = {scan_float16, DART_FLOAT64, DART_FLOAT64},
    [DART_BFLOAT16] = {scan_bfloat16, DART_FLOAT64, DART_FLOAT64},
};

static struct dio_totals totals_of(dart_type type, const uint8_t *elements, uint64_t count)
{
    struct dio_totals totals = {type};
    while (totals.count < count) {
        struct dio_totals run = {type, dio_min(count - totals.count, RUN_ELEMENTS)};
        kinds[type].scan(elements + totals.count * dio_type_bytes(type), &run);
        dio_totals_add(&totals, &run);
    }
    return totals;
}

/* Every note is a pair of 8-byte values. Those of the range are the first halves of two numbers. */
static int annotate(void *state, const dart_box *box, const void *elements, dart_notebook *notebook,
                    dart_complaint *complaint)
{
    (void)state, (void)complaint;
    dart_type type = box->info.type;
    struct dio_box extent = dio_box_make(box->info.ndim, NULL, box->count);
    struct dio_totals totals = totals_of(type, elements, dio_box_volume(&extent));
    uint64_t counts[] = {totals.count, totals.nans};
    uint64_t range[] = {(uint64_t)totals.min.integer, (uint64_t)totals.max.integer};
    int error = notebook->note(notebook, COUNTS_NOTE, DART_UINT64, 2, counts);
    if (!error && has_range(&totals))
        error = notebook->note(notebook, RANGE_NOTE, kinds[type].range_type, 2, range);
    return error ? error : notebook->note(notebook, SUM_NOTE, kinds[type].sum_type, 2, &totals.sum);
}

const dart_operator dio_summary_operator = {DART_OPERATOR_VERSION, "summary", .annotate = annotate};

static bool read_note(const struct dio_index *index, size_t position, const char *name,
                      dart_type type, void *pair)
{
    for (struct dio_entry note;
         dio_index_next(index, &position, &note) && note.kind == DIO_ENTRY_NOTE;) {
        if (strcmp(note.name, name) == 0 && note.type == type && note.count == 2) {
            memcpy(pair, note.values, 2 * sizeof(uint64_t));
            return true;
        }
    }
    return false;
}

static union dio_number widen(dart_type type, uint64_t bits)
{
    return (union dio_number){type == DART_INT64 ? (__int128)(int64_t)bits : (__int128)bits};
}

bool dio_totals_read(const struct dio_index *index, size_t position, struct dio_totals *totals)
{
    dart_type range_type = kinds[totals->type].range_type;
    uint64_t counts[2], range[2] = {0};
    if (!read_note(index, position, COUNTS_NOTE, DART_UINT64, counts))
        return false;
    totals->count = counts[0];
    totals->nans = counts[1];
    if (has_range(totals) && !read_note(index, position, RANGE_NOTE, range_type, range))
        return false;
    totals->min = widen(range_type, range[0]);
    totals->max = widen(range_type, range[1]);
    return read_note(index, position, SUM_NOTE, kinds[totals->type].sum_type, &totals->sum);
}

static double as_real(dart_type type, union dio_number number)
{
    return is_integer(type) ? (double)number.integer : number.parts[0];
}

dart_summary dio_totals_summary(const struct dio_totals *totals)
{
    dart_type type = totals->type;
    dart_summary summary = {
        type,
        totals->count,
        totals->nans,
        .min = has_range(totals) ? as_real(type, totals->min) : NAN,
        .max = has_range(totals) ? as_real(type, totals->max) : NAN,
        .sum = as_real(type, totals->sum),
        .sum_imaginary = is_complex(type) ? totals->sum.parts[1] : 0,
    };
    if (is_integer(type)) {
        summary.exact_min = (int64_t)totals->min.integer;
        summary.exact_max = (int64_t)totals->max.integer;
        summary.exact_sum_low = (uint64_t)totals->sum.integer;
        summary.exact_sum_high = (int64_t)(totals->sum.integer >> 64);
    }
    return summary;
}

/* Elements of any type, as numbers of three kinds that hold them without loss. */
#pragma once

#include <dartio_operator.h>
#include <math.h>
#include <stdbool.h>

#define SIGN_BIT (UINT64_C(1) << 63)

enum kind {
    SIGNED,
    UNSIGNED,
    REAL,
};

union number {
    int64_t as_signed;
    uint64_t as_unsigned;
    double as_real;
};

struct element_type {
    const char *name; /* as NumPy spells it */
    const char *code; /* and as a .npy file does; it has no bfloat16, and takes a float32 */
    enum kind kind;
    bool is_single; /* in precision, or less */
    int components; /* 2 if complex: the real part, then the imaginary */
};

const struct element_type *type_of(const dart_variable *variable);
uint64_t volume_of(int ndim, const uint64_t *count);
uint64_t written_elements(const dart_variable *variable);

/* One component of some consecutive elements. */
struct batch {
    enum kind kind;
    int component;
    size_t count;
    union number numbers[1024];
};

typedef void batch_visitor(void *context, const struct batch *batch);

int scan_box(dart_job *job, const dart_variable *variable, const uint64_t *start,
             const uint64_t *count, batch_visitor *visit, void *context);

/* Every element that was written, once. */
int scan_variable(dart_job *job, const dart_variable *variable, batch_visitor *visit,
                  void *context);

static inline double to_real(enum kind kind, union number number)
{
    if (kind == REAL)
        return number.as_real;
    return kind == SIGNED ? (double)number.as_signed : (double)number.as_unsigned;
}

static inline bool is_finite(enum kind kind, union number number)
{
    return kind != REAL || isfinite(number.as_real);
}

/* The least and the greatest of some numbers, none of them NaN. It holds keys that sort as the
 * numbers do, with -0.0 before 0.0, so the order in which they come leaves no trace. Zeroed, it is
 * empty. */
struct extent {
    uint64_t inverted_min, max;
};

static inline void extent_merge(struct extent *extent, struct extent other)
{
    if (other.inverted_min > extent->inverted_min)
        extent->inverted_min = other.inverted_min;
    if (other.max > extent->max)
        extent->max = other.max;
}

static inline void extent_add(struct extent *extent, enum kind kind, union number number)
{
    uint64_t bits = number.as_unsigned;
    uint64_t key = kind == UNSIGNED                    ? bits
                   : kind == REAL && (bits & SIGN_BIT) ? ~bits
                                                       : bits ^ SIGN_BIT;
    extent_merge(extent, (struct extent){~key, key});
}

static inline bool extent_is_empty(struct extent extent)
{
    return ~extent.inverted_min > extent.max;
}

union number extent_min(struct extent extent, enum kind kind);
union number extent_max(struct extent extent, enum kind kind);

/* The count, least, greatest and sum of some elements: taken from a box by the operator `summary`,
 * stored as its notes, and added up by a reader. docs/reference/arrays.md lists the notes. */
#pragma once

#include "arrays/index.h"

#include <dartio_operator.h>

extern const dart_operator dio_summary_operator;

/* An array holds less than 2^63 bytes, so no sum of integers overflows. */
union dio_number {
    __int128 integer;
    double parts[2]; /* the real and the imaginary */
};

/* Zeroed but for `type`, it is of no elements. NaNs are counted, and left out of the rest. */
struct dio_totals {
    dart_type type;
    uint64_t count, nans;
    union dio_number min, max; /* only if there is a number, and the type is not complex */
    union dio_number sum;
};

/* From the notes at `position`, which is just after a box. Returns false if they hold no summary.
 */
bool dio_totals_read(const struct dio_index *index, size_t position, struct dio_totals *totals);

void dio_totals_add(struct dio_totals *totals, const struct dio_totals *more);
dart_summary dio_totals_summary(const struct dio_totals *totals);

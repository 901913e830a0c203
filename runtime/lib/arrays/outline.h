/*
 * An outline is a summary of a part's index, small enough to be kept in the part's record. It tells
 * without the file what the part may hold, and errs only towards "it may".
 * docs/internals/formats.md has the layout.
 */
#pragma once

#include "arrays/query.h"

enum {
    DIO_OUTLINE_MAX_BYTES = 4 << 10
};

/* Returns the size, which is 0 for a part that holds nothing. What does not fit is left vague:
 * first where the boxes lie, then which attributes there are, and at last everything. */
size_t dio_outline_make(const struct dio_index *index, uint8_t outline[DIO_OUTLINE_MAX_BYTES]);

struct dio_outline_match {
    bool may_hold;
    bool is_vague; /* it cannot say where, and the rest is void */

    /* Of all the variable's boxes, whatever the query's region. A form is a hash of the type and
     * the shape, so writers that agree have the same. It is 0 if there is no box. */
    uint32_t least_form, greatest_form;
    struct dio_box hull; /* if they have one form */
};

/* Takes any bytes. An outline that is malformed or of a later format may hold anything. */
struct dio_outline_match dio_outline_match(const uint8_t *outline, size_t size,
                                           const struct dio_query *query);

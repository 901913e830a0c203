/*
 * An outline is a summary of a part's index, small enough to be kept in the part's record. It tells
 * without the file what the part may hold, and errs only towards "it may".
 * docs/internals/formats.md has the layout.
 */
#pragma once

#include "arrays/index.h"

enum {
    DIO_OUTLINE_MAX_BYTES = 4 << 10
};

/* Returns the size, which is 0 for an empty index. What does not fit is left vague: first where the
 * boxes lie, then which attributes there are, and at last everything. */
size_t dio_outline_make(const struct dio_index *index, uint8_t outline[DIO_OUTLINE_MAX_BYTES]);

/* What a reader looks for. */
struct dio_query {
    bool of_attributes;
    uint32_t key;          /* a hash of the names */
    struct dio_box region; /* with no dimensions: anywhere, and empty boxes too */
};

/* `region` may be NULL. */
struct dio_query dio_query_boxes(const char *variable, const struct dio_box *region);

/* With a NULL `attribute`, any of the variable's. */
struct dio_query dio_query_attribute(const char *variable, const char *attribute);

struct dio_outline_match {
    bool may_hold;

    /* Hashes of the type and shape of the variable's boxes, wherever those lie. Writers that agree
     * have one and the same. Both are 0 if the outline shows no such box. */
    uint32_t least_form, greatest_form;
};

/* Takes any bytes. An outline that is absent, malformed or of a later format may hold anything. */
struct dio_outline_match dio_outline_match(const uint8_t *outline, size_t size,
                                           const struct dio_query *query);

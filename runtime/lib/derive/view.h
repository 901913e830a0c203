/* What an operator sees of a step, or of one rank's part: the ranks' indexes put together, with
 * overlaps resolved and selections applied. Functions fail with a message. */
#pragma once

#include "arrays/variable.h"
#include "derive/snapshot.h"
#include "pipeline/chain.h"

/* Where a part's elements are. */
struct dio_home {
    struct dio_rank_part *rank_part;
    struct dio_tile tile;
};

struct dio_view {
    DIO_ARRAY(dart_variable) variables;
    DIO_ARRAY(struct dio_home *) homes; /* for each variable, one for each part */
    const dart_attribute *attributes;
    size_t attribute_count;
    DIO_ARRAY(void *) owned;
};

/* An operator, and those before it, whose selections it is subject to. */
struct dio_stage {
    const struct dio_chain *chain;
    const struct dio_operator *which;
};

/* The ranks' parts' indexes must be loaded. The view must be freed even after a failure. */
int dio_view_build(struct dio_view *view, struct dio_rank_part *rank_parts, size_t count,
                   struct dio_stage stage);
void dio_view_free(struct dio_view *view);

/* Leaves the view of one rank with the parts that are that rank's in `whole`, which it then borrows
 * from. While the step is incomplete `whole` is NULL, and they are guessed. */
void dio_view_confine(struct dio_view *view, uint32_t rank, const struct dio_view *whole);

/* Tells views of one rank's part apart. */
uint64_t dio_view_hash(const struct dio_view *view, uint64_t hash);

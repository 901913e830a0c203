/* An intrusive set of ranges that may overlap (a treap). Nothing here allocates. */
#pragma once

#include "core/base.h"

struct dio_interval {
    uint64_t start, end; /* the end is not in it */
    uint64_t serial;     /* positive, and no other's in the tree */

    struct dio_interval *children[2];
    uint64_t subtree_end, subtree_serial; /* the greatest */
};

struct dio_interval_tree {
    struct dio_interval *root;
};

void dio_interval_insert(struct dio_interval_tree *tree, struct dio_interval *interval);
void dio_interval_remove(struct dio_interval_tree *tree, struct dio_interval *interval);

/* The greatest serial among those that overlap the range, or 0. */
uint64_t dio_interval_latest(const struct dio_interval_tree *tree, uint64_t start, uint64_t end);

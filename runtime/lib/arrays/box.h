/* Element types, and boxes of N-dimensional arrays in C order. A scalar is a box of no dimensions
 * and one element. */
#pragma once

#include "core/base.h"

#include <dartio.h>

/* 0 for a value that is no type. */
size_t dio_type_bytes(dart_type type);

/* As NumPy spells it, like "float64". */
const char *dio_type_name(dart_type type);

struct dio_box {
    int ndim;
    uint64_t start[DART_MAX_DIMS], count[DART_MAX_DIMS];
};

/* A NULL `start` is the origin. */
struct dio_box dio_box_make(int ndim, const uint64_t *start, const uint64_t *count);

/* In elements, or UINT64_MAX if that overflows. */
uint64_t dio_box_volume(const struct dio_box *box);

/* The first dimension in which the box passes the end of `shape`, or -1. */
int dio_box_overhang(const struct dio_box *box, const uint64_t *shape);

/* Returns whether the two have an element in common. `common` may be NULL, or either of them. */
bool dio_box_intersect(const struct dio_box *a, const struct dio_box *b, struct dio_box *common);
bool dio_box_contains(const struct dio_box *outer, const struct dio_box *inner);

/* The least box that holds the elements of both. */
struct dio_box dio_box_hull(const struct dio_box *a, const struct dio_box *b);

/* In few bytes, if the numbers are small. Fails the packer for one of more than 63 bits. */
struct dio_packer;
void dio_pack_box(struct dio_packer *packer, struct dio_box *box);

/* Like "(4, 0, 16)". */
struct dio_dims_text {
    char text[22 * DART_MAX_DIMS + 3];
};
struct dio_dims_text dio_format_dims(int ndim, const uint64_t *dims);

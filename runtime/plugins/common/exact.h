/*
 * Sums of numbers and of their squares, without any rounding. Every finite double and every 64-bit
 * integer is a whole multiple of 2^-1074, so the sums are merely long integers. Results are rounded
 * once, at the end: nothing cancels or overflows, and no order of adding differs from another.
 */
#pragma once

#include "common/numbers.h"

enum {
    /* For a count of 2^64 times a sum of as many squares, each below 2^4196. */
    LIMBS = 68,
    EXPONENTS = 2046,
};

/* In two's complement, the least significant limb first. */
struct long_integer {
    uint64_t limbs[LIMBS];
};

/* Zeroed, it is of no numbers. */
struct moments {
    uint64_t count;
    struct long_integer sum;     /* in units of 2^-1074 */
    struct long_integer squares; /* in units of 2^-2148 */
};

void moments_merge(struct moments *moments, const struct moments *other);

/* Each is the double nearest to the true value. Of no numbers, the last two are NaN. */
double moments_sum(const struct moments *moments);
double moments_mean(const struct moments *moments);
double moments_variance(const struct moments *moments);

/* The true sum, if the numbers were integers. */
__int128_t moments_integer_sum(const struct moments *moments);

/* The fast way to moments: a row for each exponent, so that adding needs no shift and no long
 * carry. Zeroed, it is empty. */
struct tally {
    uint64_t count;
    struct tally_row {
        __int128_t sum;
        __uint128_t squares_low, squares_high; /* of each square's two halves */
    } rows[EXPONENTS];
};

/* Passes over numbers that are not finite. */
void tally_add(struct tally *tally, const struct batch *batch);
void tally_total(const struct tally *tally, struct moments *moments);

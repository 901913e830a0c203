#include "common/exact.h"

enum {
    UNIT_BITS = 1074, /* so 1 is 1 << UNIT_BITS */
    FRACTION_BITS = 52,
};

/* Adds `other`, or takes it away. */
static void add(struct long_integer *total, const struct long_integer *other, bool subtracts)
{
    __uint128_t carry = subtracts;
    for (int i = 0; i < LIMBS; i++, carry >>= 64) {
        carry += (__uint128_t)total->limbs[i] + (subtracts ? ~other->limbs[i] : other->limbs[i]);
        total->limbs[i] = (uint64_t)carry;
    }
}

static struct long_integer shifted(__uint128_t value, int bits)
{
    struct long_integer result = {0};
    int limb = bits / 64, rest = bits % 64;
    result.limbs[limb] = (uint64_t)value << rest;
    result.limbs[limb + 1] = (uint64_t)(value << rest >> 64);
    result.limbs[limb + 2] = (uint64_t)(value >> 64 << rest >> 64);
    return result;
}

static void add_shifted(struct long_integer *total, __uint128_t value, int bits, bool subtracts)
{
    struct long_integer term = shifted(value, bits);
    add(total, &term, subtracts);
}

static struct long_integer multiply(struct long_integer a, struct long_integer b)
{
    struct long_integer product = {0};
    for (int i = 0; i < LIMBS; i++) {
        __uint128_t carry = 0;
        for (int j = 0; i + j < LIMBS; j++, carry >>= 64) {
            carry += (__uint128_t)a.limbs[i] * b.limbs[j] + product.limbs[i + j];
            product.limbs[i + j] = (uint64_t)carry;
        }
    }
    return product;
}

/* Returns whether something is left over. */
static bool divide(struct long_integer *number, uint64_t divisor)
{
    __uint128_t rest = 0;
    for (int i = LIMBS - 1; i >= 0; i--) {
        rest = rest << 64 | number->limbs[i];
        number->limbs[i] = (uint64_t)(rest / divisor);
        rest %= divisor;
    }
    return rest != 0;
}

static bool bit_of(const struct long_integer *number, int position)
{
    return number->limbs[position / 64] >> position % 64 & 1;
}

/* The double nearest to number / 2^unit_bits, or to a little more if `is_cut`. Ties go to even.
 * The number is not negative, and has bits below the least that a double can have. */
static double nearest(const struct long_integer *number, int unit_bits, bool is_cut)
{
    int position = LIMBS * 64 - 1;
    uint64_t mantissa = 0;
    for (; position >= unit_bits - UNIT_BITS && !(mantissa >> FRACTION_BITS); position--)
        mantissa = mantissa << 1 | bit_of(number, position);
    for (int lower = 0; lower < position; lower++)
        is_cut |= bit_of(number, lower);
    mantissa += bit_of(number, position) && (is_cut || mantissa & 1);
    return ldexp((double)mantissa, position + 1 - unit_bits);
}

static double divided_sum(const struct moments *moments, uint64_t divisor)
{
    bool is_negative = bit_of(&moments->sum, LIMBS * 64 - 1);
    struct long_integer doubled = {0}; /* for a bit to round by */
    add(&doubled, &moments->sum, is_negative);
    add(&doubled, &moments->sum, is_negative);
    bool is_cut = divide(&doubled, divisor);
    double magnitude = nearest(&doubled, UNIT_BITS + 1, is_cut);
    return is_negative ? -magnitude : magnitude;
}

double moments_sum(const struct moments *moments)
{
    return divided_sum(moments, 1);
}

double moments_mean(const struct moments *moments)
{
    return moments->count ? divided_sum(moments, moments->count) : (double)NAN;
}

/* (n Σx² − (Σx)²) / n², which only rounding makes unsafe. */
double moments_variance(const struct moments *moments)
{
    if (!moments->count)
        return NAN;
    struct long_integer spread = multiply(shifted(moments->count, 0), moments->squares);
    struct long_integer squared_sum = multiply(moments->sum, moments->sum);
    add(&spread, &squared_sum, true);
    bool is_cut = divide(&spread, moments->count);
    is_cut |= divide(&spread, moments->count);
    return nearest(&spread, 2 * UNIT_BITS, is_cut);
}

__int128_t moments_integer_sum(const struct moments *moments)
{
    __uint128_t bits = 0;
    for (int position = UNIT_BITS + 127; position >= UNIT_BITS; position--)
        bits = bits << 1 | bit_of(&moments->sum, position);
    return (__int128_t)bits;
}

void moments_merge(struct moments *moments, const struct moments *other)
{
    moments->count += other->count;
    add(&moments->sum, &other->sum, false);
    add(&moments->squares, &other->squares, false);
}

/* The number is ±magnitude << shift, in units. */
static void tally_term(struct tally *tally, bool is_negative, uint64_t magnitude, uint64_t shift)
{
    struct tally_row *row = &tally->rows[shift];
    __uint128_t square = (__uint128_t)magnitude * magnitude;
    __int128_t sign = -(__int128_t)is_negative; /* no branch: signs are hard to predict */
    row->sum += ((__int128_t)magnitude ^ sign) - sign;
    row->squares_low += (uint64_t)square;
    row->squares_high += square >> 64;
    tally->count++;
}

void tally_add(struct tally *tally, const struct batch *batch)
{
    const uint64_t hidden_bit = UINT64_C(1) << FRACTION_BITS;
    for (size_t i = 0; i < batch->count; i++) {
        uint64_t bits = batch->numbers[i].as_unsigned;
        bool is_negative = batch->kind != UNSIGNED && bits & SIGN_BIT;
        uint64_t exponent = (bits & ~SIGN_BIT) >> FRACTION_BITS, fraction = bits % hidden_bit;
        if (batch->kind != REAL)
            tally_term(tally, is_negative, is_negative ? -bits : bits, UNIT_BITS);
        else if (exponent == 0)
            tally_term(tally, is_negative, fraction, 0);
        else if (exponent <= EXPONENTS)
            tally_term(tally, is_negative, hidden_bit | fraction, exponent - 1);
    }
}

void tally_total(const struct tally *tally, struct moments *moments)
{
    *moments = (struct moments){tally->count};
    for (int shift = 0; shift < EXPONENTS; shift++) {
        const struct tally_row *row = &tally->rows[shift];
        if (!row->squares_low && !row->squares_high)
            continue;
        bool is_negative = row->sum < 0;
        add_shifted(&moments->sum, (__uint128_t)(is_negative ? -row->sum : row->sum), shift,
                    is_negative);
        add_shifted(&moments->squares, row->squares_low, 2 * shift, false);
        add_shifted(&moments->squares, row->squares_high, 2 * shift + 64, false);
    }
}

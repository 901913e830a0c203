/* The two reals of 16 bits, as the doubles that equal them. This needs no _Float16, raises no
 * floating-point exception, and keeps subnormals in a program that flushes them to zero. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline double dio_double_of_bits(uint64_t bits)
{
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

/* A NaN comes out quiet. */
static inline double dio_widen_half(uint16_t half, int fraction_bits)
{
    const int exponent_max = 0x7fff >> fraction_bits, rebias = 1023 - exponent_max / 2;
    int exponent = (half & 0x7fff) >> fraction_bits;
    uint64_t sign = (uint64_t)(half >> 15) << 63, fraction = half & ((1U << fraction_bits) - 1);
    if (exponent == 0)
        return (double)fraction *
               dio_double_of_bits(sign | (uint64_t)(rebias + 1 - fraction_bits) << 52);
    if (exponent == exponent_max)
        return dio_double_of_bits(sign | UINT64_C(0x7ff) << 52 | (uint64_t)(fraction != 0) << 51);
    return dio_double_of_bits(sign | (uint64_t)(exponent + rebias) << 52 |
                              fraction << (52 - fraction_bits));
}

static inline double dio_widen_float16(uint16_t bits)
{
    return dio_widen_half(bits, 10);
}

static inline double dio_widen_bfloat16(uint16_t bits)
{
    return dio_widen_half(bits, 7);
}

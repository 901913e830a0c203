/* Units and the few helpers that every part of the runtime uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DIO_KIB ((uint64_t)1 << 10)
#define DIO_MIB ((uint64_t)1 << 20)
#define DIO_GIB ((uint64_t)1 << 30)

#define DIO_MILLISECOND_NS ((uint64_t)1000000)
#define DIO_SECOND_NS ((uint64_t)1000000000)
#define DIO_NEVER UINT64_MAX /* a deadline that does not come */

#define DIO_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define DIO_CONTAINER(pointer, type, member)                                                       \
    ((type *)(void *)((char *)(pointer) - (offsetof(type, member))))

static inline uint64_t dio_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t dio_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t dio_round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

/* For qsort. */
static inline int dio_compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

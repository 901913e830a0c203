/* Arrays that grow. Zeroed, one is empty; its owner frees `items`. */
#pragma once

#include "base/daemon.h"

#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` declares a member */
#define DIO_ARRAY(type)                                                                            \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* The capacity is the next power of two, so it need not be kept. */
static inline void *dio_array_make_room(void *items, size_t count, size_t item_bytes)
{
    if (count & (count - 1))
        return items;
    void *grown = dio_must_allocate(dio_max(1, 2 * count) * item_bytes);
    if (items)
        memcpy(grown, items, count * item_bytes);
    free(items);
    return grown;
}

/* NOLINTBEGIN(bugprone-sizeof-expression): the items may be pointers */
#define dio_array_add(array, item)                                                                 \
    ((array)->items = dio_array_make_room((array)->items, (array)->count, sizeof *(array)->items), \
     (array)->items[(array)->count++] = (item))

#define dio_array_sort(array, compare)                                                             \
    ((array)->items ? qsort((array)->items, (array)->count, sizeof *(array)->items, compare)       \
                    : (void)0)
/* NOLINTEND(bugprone-sizeof-expression) */

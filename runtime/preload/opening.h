#pragma once

#include "preload/descriptors.h"

#include <fcntl.h>

/* Whether a call that opens, renames or removes that path needs more than libc. */
static inline bool name_matters(int directory, const char *given)
{
    return !is_inside && (cache_is_busy() || may_match(directory, given));
}

/* Returns what libc would, or PASS. */
int open_in_order(const char *call, int directory, const char *given, int flags, mode_t mode);

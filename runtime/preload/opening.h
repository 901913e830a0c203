#pragma once

#include "preload/descriptors.h"

#include <fcntl.h>

/* Whether a call that opens, renames or removes that path needs more than libc. A directory that
 * may hold matching files was itself opened by such a call, and so is remembered. */
static inline bool name_matters(int directory, const char *given)
{
    return !is_inside &&
           (cache_is_busy() || is_remembered(directory) || may_match(directory, given));
}

/* As openat. */
int open_in_order(const char *call, int directory, const char *given, int flags, mode_t mode);

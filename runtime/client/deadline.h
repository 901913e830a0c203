/* The `seconds` of a call that waits: 0 polls, and less than 0 has no limit of its own. */
#pragma once

#include "base/clock.h"
#include "base/error.h"

#include <errno.h>
#include <math.h>

static inline int dio_deadline_in(double seconds, uint64_t *deadline_ns)
{
    bool is_limited = seconds >= 0 && seconds <= 1e9;
    *deadline_ns = is_limited ? dio_now_ns() + (uint64_t)(seconds * 1e9) : DIO_NEVER;
    return isnan(seconds) ? dio_fail(-EINVAL, "the time to wait is not a number") : 0;
}

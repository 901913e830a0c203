/* Derived outputs, in a daemon: it observes the store's commits, and has dartio-operate do the work
 * that they give rise to. */
#pragma once

#include "store/observer.h"

extern const struct dio_store_observer dio_deriver;

/* The tag that asks for a chain's outputs (see pipeline/chain.h), or NULL if it has none. The text
 * is trusted. A tag lasts as long as the process, and any thread may ask. */
const void *dio_deriver_tag(const char *chain);

/* Goes by what is on disk, so it answers for every daemon's operators. */
dio_step_need dio_deriver_needs_step;

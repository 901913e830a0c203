/* Finds the steps that have a part in place, for a host that is run by hand. Each is added as if a
 * daemon had left a pending job for it. Functions fail with a message. */
#pragma once

#include "derive/ledger.h"
#include "store/catalog.h"

struct dio_search {
    struct dio_catalog *catalog;
    const char *chain;
    struct dio_outputs *pending;
};

int dio_search_step(const struct dio_search *search, const char *series, uint64_t step);
int dio_search_series(const struct dio_search *search, const char *series);

/* Walks the whole destination, but for what this user may not read. */
int dio_search_all(const struct dio_search *search);

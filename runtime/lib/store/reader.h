/* Answers the fetches that read a file, from any number of threads. Many clients' requests come
 * interleaved, so the files last used stay open, until dio_cache_trim of the catalog's `files`. */
#pragma once

#include "store/catalog.h"

/* DIO_FETCH_BYTES or _SIZE. Fails with a message. */
int dio_reader_fetch(struct dio_catalog *catalog, const char *name, const struct dio_fetch *fetch,
                     void *payload, struct dio_fetched *answer);

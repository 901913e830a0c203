/* Tells a reader of arrays which parts of a step to look at, from the outlines in their records. */
#pragma once

#include "store/catalog.h"

/* Answers a DIO_FETCH_LOCATE. `name` is that of any part of the step, which need not exist. Fails
 * with a message, and with -ENOENT unless the step is complete. */
int dio_locate(struct dio_catalog *catalog, const char *name, const struct dio_fetch *fetch,
               void *payload, struct dio_fetched *answer);

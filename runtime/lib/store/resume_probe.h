/* What the destination already holds of a file that is about to be copied to it. Digests are of the
 * bytes as they lie on disk now. Functions fail with a message. */
#pragma once

#include "store/catalog.h"
#include "store/directory.h"

/* DIO_FETCH_DIGEST. A file of another size is not read. */
int dio_digest_committed(struct dio_catalog *catalog, const char *name, uint64_t size_bytes,
                         struct dio_fetched *answer);

/* DIO_FETCH_PARTIAL: the latest partial file of the name, which is not read if it is longer than
 * `at_most`. Gives -EBUSY while a stream of that name is in use, and -ENOENT if there is none. */
int dio_digest_partial(struct dio_directory *directory, const struct dio_message *request,
                       bool (*is_busy)(void *context, struct dio_stream_id stream), void *context,
                       struct dio_fetched *answer);

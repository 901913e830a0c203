/* What the destination already holds of a file that is about to be copied to it. Digests are of the
 * bytes as they lie on disk now. Functions fail with a message. */
#pragma once

#include "store/directory.h"

/* DIO_FETCH_DIGEST. A file of another size is not read. One that is not on record as the request's
 * writer's gives -EEXIST, and a part that is not worth sending DIO_ERROR_EXPIRED. */
int dio_digest_committed(struct dio_directory *directory, const struct dio_message *request,
                         struct dio_fetched *answer);

/* DIO_FETCH_PARTIAL: the latest partial file of the name. It may have gaps, so its size promises
 * nothing. Gives -EBUSY while a stream of that name is in use, and -ENOENT if there is none. */
int dio_digest_partial(struct dio_directory *directory, const struct dio_message *request,
                       bool (*is_busy)(void *context, struct dio_stream_id stream), void *context,
                       struct dio_fetched *answer);

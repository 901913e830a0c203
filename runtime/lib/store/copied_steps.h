/* What a destination does for steps that dartio-copy brings, beyond committing their parts. */
#pragma once

#include "store/directory.h"
#include "store/steward.h"

/* Whether --keep would remove the part that a DIO_FETCH_DIGEST asks about as soon as it came. This
 * goes by the steps that were complete when that copy first asked about the series. */
bool dio_copy_is_expired(struct dio_directory *directory, const struct dio_message *request);

/* DIO_FETCH_SET_METADATA, for a name that may be a step's or a part's. Fails with a message. */
int dio_copy_set_metadata(struct dio_directory *directory, struct dio_steward *steward,
                          const struct dio_message *request);

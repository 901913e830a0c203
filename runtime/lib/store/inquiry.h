/* Whether an earlier epoch of a stream has committed it, or got far enough for this one to finish.
 * Functions return a negative errno, without a message. */
#pragma once

#include "store/partial.h"

/* Sets the partial's `adoption`, with the epoch and the name. */
int dio_inquire(struct dio_directory *directory, struct dio_file *file);

/* DIO_JOB_INVESTIGATE: the same, once the earlier epochs are fenced off. */
int dio_investigate(struct dio_directory *directory, struct dio_file *file);

/* Whether the stream has a sealed record in any epoch, for all that can be told. */
bool dio_may_be_sealed(struct dio_catalog *catalog, const char *name, struct dio_stream_id stream);

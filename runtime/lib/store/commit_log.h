/* The commit log: the records of plain files, and of the parts that format 1 stored. */
#pragma once

#include "core/name.h"
#include "store/segments.h"

#define DIO_LOG_PATH DIO_RESERVED_PREFIX "/commits/"

/* A log that does not exist has no segments. The caller closes the directory and frees the ids,
 * even after a failure. Returns a negative errno, without a message. */
int dio_log_list(int root, struct dio_segments *segments);

/* Drops the records of files that are known to be gone, once the log has doubled since the last
 * time. Daemons may append meanwhile. */
void dio_log_compact(int root);

/* Makes a directory's entries outlast a power cut, which not every file system does when asked. */
#pragma once

#include "store/fs.h"

/* The empty files that it makes for a moment on Lustre, and that a crash may leave. */
#define DIO_SYNC_FILE_PREFIX ".dartio-sync-"

/* Covers what this node has made, renamed and removed in `directory`. Returns a negative errno,
 * without a message. */
int dio_sync_names(int directory, enum dio_fs_kind kind);

/* The same, at the cost of finding out the kind. */
int dio_sync_names_anywhere(int directory);

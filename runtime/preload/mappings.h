/* Mappings of files. One shows the real file, so while it lasts every process must write to that.
 */
#pragma once

#include "core/base.h"

#include <sys/types.h>

/* As mmap. */
void *map_file(void *place, size_t size, int protection, int flags, int fd, off_t offset);

/* Tells the cache when this process no longer maps any cached file. For use inside. */
void mappings_review(void);

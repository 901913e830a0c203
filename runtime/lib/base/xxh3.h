/* xxHash, as both files of checksum code compile it. */
#pragma once

#define XXH_INLINE_ALL
#define XXH_PREFETCH_DIST 2048 /* blocks are seldom in the cache; its default is a tenth slower */
#include <xxhash.h>

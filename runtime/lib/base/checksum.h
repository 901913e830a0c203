#pragma once

#include "core/base.h"

/* XXH3 (64 bits, no seed), on the widest vectors that pay on this processor. */
uint64_t dio_checksum(const void *bytes, size_t size);
uint64_t dio_checksum_avx2(const void *bytes, size_t size);

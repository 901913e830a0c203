/* On x86-64 the build gives this file alone -mavx2, and xxHash picks its code by that. */
#include "base/checksum.h"

#include "base/xxh3.h"

uint64_t dio_checksum_avx2(const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size);
}

void dio_hasher_add_avx2(struct dio_hasher *hasher, const void *bytes, size_t size)
{
    XXH3_64bits_update((XXH3_state_t *)hasher, bytes, size);
}

#include "base/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t dio_checksum(const void *bytes, size_t size)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return dio_checksum_avx2(bytes, size);
#endif
    return XXH3_64bits(bytes, size);
}

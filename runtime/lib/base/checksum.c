#include "os/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* On x86-64 this file is compiled a second time, with AVX2 and this macro. */
#ifdef DARTIO_CHECKSUM_AVX2

uint64_t dio_checksum_avx2(const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size);
}

#else

uint64_t dio_checksum_avx2(const void *bytes, size_t size);

uint64_t dio_checksum(const void *bytes, size_t size)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return dio_checksum_avx2(bytes, size);
#endif
    return XXH3_64bits(bytes, size);
}

#endif

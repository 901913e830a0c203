#include "base/checksum.h"

#include "base/xxh3.h"

_Static_assert(sizeof(XXH3_state_t) <= sizeof(struct dio_hasher), "this xxHash has a larger state");

static bool has_avx2(void)
{
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2");
#else
    return false;
#endif
}

uint64_t dio_checksum(const void *bytes, size_t size)
{
    return has_avx2() ? dio_checksum_avx2(bytes, size) : XXH3_64bits(bytes, size);
}

void dio_hasher_reset(struct dio_hasher *hasher)
{
    XXH3_64bits_reset((XXH3_state_t *)hasher);
}

void dio_hasher_add(struct dio_hasher *hasher, const void *bytes, size_t size)
{
    if (has_avx2())
        dio_hasher_add_avx2(hasher, bytes, size);
    else
        XXH3_64bits_update((XXH3_state_t *)hasher, bytes, size);
}

uint64_t dio_hasher_checksum(const struct dio_hasher *hasher)
{
    return XXH3_64bits_digest((const XXH3_state_t *)hasher);
}

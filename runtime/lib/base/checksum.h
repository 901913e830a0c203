/* XXH3 (64 bits, no seed), on the widest vectors that pay on this processor. */
#pragma once

#include "core/base.h"

uint64_t dio_checksum(const void *bytes, size_t size);

/* The same checksum, of bytes that come in pieces. */
struct dio_hasher {
    _Alignas(64) uint8_t state[640];
};

void dio_hasher_reset(struct dio_hasher *hasher);
void dio_hasher_add(struct dio_hasher *hasher, const void *bytes, size_t size);
uint64_t dio_hasher_checksum(const struct dio_hasher *hasher);

/* checksum_avx2.c */
uint64_t dio_checksum_avx2(const void *bytes, size_t size);
void dio_hasher_add_avx2(struct dio_hasher *hasher, const void *bytes, size_t size);

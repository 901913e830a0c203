/* Fixed-width little-endian fields. A layout is written once, as a function over a packer, and
 * serves for both encoding and decoding, so the two cannot drift apart. */
#pragma once

#include "core/base.h"

struct dio_packer {
    const uint8_t *input; /* set for decoding */
    uint8_t *output;      /* set for encoding */
    size_t size, used;
    bool failed; /* out of room or out of range; later fields do nothing */
};

void dio_pack_u8(struct dio_packer *packer, uint8_t *value);
void dio_pack_u16(struct dio_packer *packer, uint16_t *value);
void dio_pack_u32(struct dio_packer *packer, uint32_t *value);
void dio_pack_u64(struct dio_packer *packer, uint64_t *value);
void dio_pack_bool(struct dio_packer *packer, bool *value);
void dio_pack_bytes(struct dio_packer *packer, uint8_t *bytes, size_t size);

/* A length, the bytes and a NUL. Decoding points into the input. Encoding cuts at `max_bytes`. */
void dio_pack_text(struct dio_packer *packer, const char **text, size_t max_bytes);

/* Fails the packer unless `condition` holds. */
void dio_pack_require(struct dio_packer *packer, bool condition);

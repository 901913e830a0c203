/* Fixed-width little-endian fields. A layout is written once, as a function over a codec, and
 * serves for both encoding and decoding, so the two cannot drift apart. */
#pragma once

#include "core/base.h"

struct dio_codec {
    const uint8_t *input; /* set for decoding */
    uint8_t *output;      /* set for encoding */
    size_t size, used;
    bool failed; /* out of room or out of range; later fields do nothing */
};

void dio_code_u8(struct dio_codec *codec, uint8_t *value);
void dio_code_u16(struct dio_codec *codec, uint16_t *value);
void dio_code_u32(struct dio_codec *codec, uint32_t *value);
void dio_code_u64(struct dio_codec *codec, uint64_t *value);
void dio_code_bool(struct dio_codec *codec, bool *value);
void dio_code_bytes(struct dio_codec *codec, uint8_t *bytes, size_t size);

/* A length, the bytes and a NUL. Decoding points into the input. Encoding cuts at `max_bytes`. */
void dio_code_text(struct dio_codec *codec, const char **text, size_t max_bytes);

/* Fails the codec unless `condition` holds. */
void dio_code_require(struct dio_codec *codec, bool condition);

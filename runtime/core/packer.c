#include "core/packer.h"

#include <string.h>

void dio_code_require(struct dio_codec *codec, bool condition)
{
    codec->failed |= !condition;
}

static bool has_room(struct dio_codec *codec, size_t size)
{
    dio_code_require(codec, size <= codec->size - codec->used);
    return !codec->failed;
}

static uint64_t code_integer(struct dio_codec *codec, uint64_t value, size_t width_bytes)
{
    if (!has_room(codec, width_bytes))
        return value;
    uint64_t decoded = 0;
    for (size_t i = 0; i < width_bytes; i++, codec->used++) {
        if (codec->output)
            codec->output[codec->used] = (uint8_t)(value >> (8 * i));
        else
            decoded |= (uint64_t)codec->input[codec->used] << (8 * i);
    }
    return codec->output ? value : decoded;
}

void dio_code_u8(struct dio_codec *codec, uint8_t *value)
{
    *value = (uint8_t)code_integer(codec, *value, sizeof *value);
}

void dio_code_u16(struct dio_codec *codec, uint16_t *value)
{
    *value = (uint16_t)code_integer(codec, *value, sizeof *value);
}

void dio_code_u32(struct dio_codec *codec, uint32_t *value)
{
    *value = (uint32_t)code_integer(codec, *value, sizeof *value);
}

void dio_code_u64(struct dio_codec *codec, uint64_t *value)
{
    *value = code_integer(codec, *value, sizeof *value);
}

void dio_code_bool(struct dio_codec *codec, bool *value)
{
    *value = code_integer(codec, *value, 1) != 0;
}

void dio_code_bytes(struct dio_codec *codec, uint8_t *bytes, size_t size)
{
    if (!has_room(codec, size))
        return;
    if (codec->output)
        memcpy(codec->output + codec->used, bytes, size);
    else
        memcpy(bytes, codec->input + codec->used, size);
    codec->used += size;
}

void dio_code_text(struct dio_codec *codec, const char **text, size_t max_bytes)
{
    const char *source = *text ? *text : "";
    size_t length = code_integer(codec, dio_min(strlen(source), max_bytes), sizeof(uint16_t));
    dio_code_require(codec, length <= max_bytes);
    if (!has_room(codec, length + 1))
        return;
    if (codec->output) {
        memcpy(codec->output + codec->used, source, length);
        codec->output[codec->used + length] = '\0';
    } else {
        *text = (const char *)codec->input + codec->used;
        dio_code_require(codec, memchr(*text, '\0', length + 1) == *text + length);
    }
    codec->used += length + 1;
}

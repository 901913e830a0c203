#include "core/packer.h"

#include <string.h>

void dio_pack_require(struct dio_packer *packer, bool condition)
{
    packer->failed |= !condition;
}

static bool has_room(struct dio_packer *packer, size_t size)
{
    dio_pack_require(packer, size <= packer->size - packer->used);
    return !packer->failed;
}

/* Unrolled, each loop becomes one load or store. */
static inline uint64_t pack_integer(struct dio_packer *packer, uint64_t value, size_t width_bytes)
{
    if (!has_room(packer, width_bytes))
        return value;
    size_t start = packer->used;
    packer->used += width_bytes;
    if (packer->output) {
        uint8_t *output = packer->output + start;
#pragma GCC unroll 8
        for (size_t i = 0; i < width_bytes; i++)
            output[i] = (uint8_t)(value >> (8 * i));
        return value;
    }
    const uint8_t *input = packer->input + start;
    uint64_t decoded = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < width_bytes; i++)
        decoded |= (uint64_t)input[i] << (8 * i);
    return decoded;
}

void dio_pack_u8(struct dio_packer *packer, uint8_t *value)
{
    *value = (uint8_t)pack_integer(packer, *value, sizeof *value);
}

void dio_pack_u16(struct dio_packer *packer, uint16_t *value)
{
    *value = (uint16_t)pack_integer(packer, *value, sizeof *value);
}

void dio_pack_u32(struct dio_packer *packer, uint32_t *value)
{
    *value = (uint32_t)pack_integer(packer, *value, sizeof *value);
}

void dio_pack_u64(struct dio_packer *packer, uint64_t *value)
{
    *value = pack_integer(packer, *value, sizeof *value);
}

void dio_pack_bool(struct dio_packer *packer, bool *value)
{
    *value = pack_integer(packer, *value, 1) != 0;
}

void dio_pack_bytes(struct dio_packer *packer, uint8_t *bytes, size_t size)
{
    if (!has_room(packer, size))
        return;
    if (packer->output)
        memcpy(packer->output + packer->used, bytes, size);
    else
        memcpy(bytes, packer->input + packer->used, size);
    packer->used += size;
}

void dio_pack_text(struct dio_packer *packer, const char **text, size_t max_bytes)
{
    const char *source = *text ? *text : "";
    size_t length = pack_integer(packer, dio_min(strlen(source), max_bytes), sizeof(uint16_t));
    dio_pack_require(packer, length <= max_bytes);
    if (!has_room(packer, length + 1))
        return;
    if (packer->output) {
        memcpy(packer->output + packer->used, source, length);
        packer->output[packer->used + length] = '\0';
    } else {
        *text = (const char *)packer->input + packer->used;
        dio_pack_require(packer, memchr(*text, '\0', length + 1) == *text + length);
    }
    packer->used += length + 1;
}

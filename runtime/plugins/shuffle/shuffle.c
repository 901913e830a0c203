/* shuffle:width=N gathers the first bytes of all N-byte numbers, then their second bytes, and so
 * on. Neighbouring numbers mostly share their high bytes, which a compressor then finds together.
 */
#include "common/parameter.h"

#include <stdbool.h>

enum {
    WIDTH_MAX = 256,
    TILE_NUMBERS = 512, /* each pass over a tile finds it in the cache */
};

static int create(const dart_parameter *parameters, size_t count, void **state,
                  dart_complaint *complaint)
{
    long width = sizeof(double);
    int error = read_only_parameter((struct whole_parameter){"width", 2, WIDTH_MAX}, parameters,
                                    count, &width, complaint);
    size_t *kept = error ? NULL : malloc(sizeof *kept);
    if (!kept)
        return error ? error : -ENOMEM;
    *kept = (size_t)width;
    *state = kept;
    return 0;
}

static void copy_strided(uint8_t *restrict to, size_t to_stride, const uint8_t *restrict from,
                         size_t from_stride, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[i * to_stride] = from[i * from_stride];
}

/* What is left after the last whole number stays at the end. */
static int rearrange(size_t width, const uint8_t *input, size_t size, uint8_t *output,
                     size_t *output_size, bool undo)
{
    if (size > *output_size)
        return -ENOSPC;
    size_t numbers = size / width;
    for (size_t first = 0; first < numbers; first += TILE_NUMBERS) {
        size_t count = numbers - first < TILE_NUMBERS ? numbers - first : TILE_NUMBERS;
        for (size_t byte = 0; byte < width; byte++) {
            size_t in_numbers = first * width + byte, in_planes = byte * numbers + first;
            if (undo)
                copy_strided(output + in_numbers, width, input + in_planes, 1, count);
            else
                copy_strided(output + in_planes, 1, input + in_numbers, width, count);
        }
    }
    memcpy(output + numbers * width, input + numbers * width, size % width);
    *output_size = size;
    return 0;
}

static int encode(void *width, const void *input, size_t input_size, void *output,
                  size_t *output_size, dart_complaint *complaint)
{
    (void)complaint;
    return rearrange(*(size_t *)width, input, input_size, output, output_size, false);
}

static int decode(void *width, const void *input, size_t input_size, void *output,
                  size_t *output_size, dart_complaint *complaint)
{
    (void)complaint;
    return rearrange(*(size_t *)width, input, input_size, output, output_size, true);
}

const dart_operator dartio_operator = {
    DART_OPERATOR_VERSION, "shuffle", create, free, .encode = encode, .decode = decode,
};

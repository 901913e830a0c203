#include "client/fortran_descriptor.h"

#include "arrays/box.h"

#include <assert.h>
#include <string.h>

/* The sample `plane` is every 211th row of 211 * 307 by 2 bytes: numbers like no code or flag. */
enum {
    PLANE_FIRST_EXTENT = 307,
    PLANE_FIRST_STRIDE_BYTES = 211,
    PLANE_SECOND_STRIDE_BYTES = 211 * 307,
    PLANE_WORDS_MAX = 32
};

static size_t find_word(const struct dio_descriptor *plane, ptrdiff_t value)
{
    size_t index = 0;
    for (; plane->words[index] != value; index++)
        assert(index < PLANE_WORDS_MAX && "the Fortran compiler passes no C descriptor");
    return index;
}

static uint8_t byte_at(const struct dio_descriptor *array, size_t index)
{
    return ((const uint8_t *)array->words)[index];
}

void dart_fortran_survey(const struct dio_descriptor *plane, const struct dio_descriptor *cube,
                         struct dio_layout *layout)
{
    size_t stride = find_word(plane, PLANE_FIRST_STRIDE_BYTES);
    layout->first_stride_word = stride;
    layout->words_per_dimension = find_word(plane, PLANE_SECOND_STRIDE_BYTES) - stride;
    layout->first_extent_word = find_word(plane, PLANE_FIRST_EXTENT);

    size_t index = sizeof(int); /* past the version */
    for (; byte_at(plane, index) != 2 || byte_at(cube, index) != 3; index++)
        assert(index < stride * sizeof(ptrdiff_t) && "the C descriptor holds no rank");
    layout->rank_byte = (uint16_t)index;
}

void dart_fortran_survey_types(
    const struct dio_descriptor *int8, const struct dio_descriptor *int16,
    const struct dio_descriptor *int32, const struct dio_descriptor *int64,
    const struct dio_descriptor *float32, const struct dio_descriptor *float64,
    const struct dio_descriptor *complex64, const struct dio_descriptor *complex128,
    const struct dio_descriptor *text, struct dio_layout *layout)
{
    size_t index = sizeof(int); /* past the version */
    for (; byte_at(int32, index) == byte_at(float32, index); index++)
        assert(index < layout->first_stride_word * sizeof(ptrdiff_t) &&
               "the C descriptor holds no type");
    layout->type_byte = (uint16_t)index;
    const struct dio_descriptor *samples[] = {
        [DART_INT8] = int8, int16,      int32, int64, [DART_FLOAT32] = float32, float64,
        complex64,          complex128, text};
    for (size_t type = 0; type < DIO_COUNT(samples); type++)
        layout->type_codes[type] = samples[type] ? byte_at(samples[type], index) : 0;
}

static struct dio_logical survey_logical(const struct dio_descriptor *sample, size_t type_byte)
{
    return (struct dio_logical){byte_at(sample, type_byte), sample->base_addr[0] == 0xff ? -1 : 1};
}

void dart_fortran_survey_small_types(const struct dio_descriptor *float16,
                                     const struct dio_descriptor *bfloat16,
                                     const struct dio_descriptor *c_bool,
                                     const struct dio_descriptor *logical,
                                     struct dio_layout *layout)
{
    size_t index = layout->type_byte;
    layout->type_codes[DART_FLOAT16] = float16->elem_len == 2 ? byte_at(float16, index) : 0;
    layout->type_codes[DART_BFLOAT16] = bfloat16->elem_len == 2 ? byte_at(bfloat16, index) : 0;
    layout->logicals[0] = survey_logical(c_bool, index);
    layout->logicals[1] = survey_logical(logical, index);
}

int8_t dio_truth_of(const struct dio_descriptor *array, const struct dio_layout *layout)
{
    for (size_t i = 0; i < DIO_COUNT(layout->logicals); i++) {
        if (layout->logicals[i].type_code == byte_at(array, layout->type_byte))
            return layout->logicals[i].truth;
    }
    return 0;
}

/* gfortran has one code for all kinds of a type. */
dart_type dio_type_of(const struct dio_descriptor *array, const struct dio_layout *layout)
{
    uint8_t code = byte_at(array, layout->type_byte);
    for (dart_type type = DART_INT8; code != 0 && type < DIO_COUNT(layout->type_codes); type++) {
        if (code == layout->type_codes[type] &&
            (type == DART_TEXT || array->elem_len == dio_type_bytes(type)))
            return type;
    }
    return dio_truth_of(array, layout) ? DART_BOOL : 0;
}

struct dio_section dio_section_of(const struct dio_descriptor *array,
                                  const struct dio_layout *layout)
{
    struct dio_section section = {.first = array->base_addr,
                                  .element_bytes = array->elem_len,
                                  .rank = byte_at(array, layout->rank_byte)};
    assert(section.rank <= DIO_RANK_MAX);
    const ptrdiff_t *entry = array->words;
    for (int dimension = 0; dimension < section.rank; dimension++) {
        /* gfortran leaves an empty range like 9:3 with a negative extent. */
        ptrdiff_t extent = entry[layout->first_extent_word];
        section.assumed_size = extent == -1;
        section.extents[dimension] = extent < 0 ? 0 : extent;
        section.strides_bytes[dimension] = entry[layout->first_stride_word];
        entry += layout->words_per_dimension;
    }
    return section;
}

size_t dio_trimmed_length(const struct dio_descriptor *string)
{
    size_t length = string->elem_len;
    while (length > 0 && string->base_addr[length - 1] == ' ')
        length--;
    return length;
}

char *dio_trimmed_copy(const struct dio_descriptor *string)
{
    size_t length = dio_trimmed_length(string);
    return strndup(length > 0 ? (const char *)string->base_addr : "", length);
}

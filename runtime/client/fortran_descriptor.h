/* Reads the C descriptors (CFI_cdesc_t) of any Fortran compiler, so that one libdartio serves all.
 *
 * Each compiler has a layout of its own. Fortran 2018 fixes the first two members, and that a rank
 * and a type follow, and last an array with each dimension's extent and stride. Where these lie is
 * learnt from samples that dartio.f90 passes in dart_init. */
#pragma once

#include "client/fortran_section.h"

#include <dartio.h>

struct dio_descriptor {
    uint8_t *base_addr;
    size_t elem_len;
    ptrdiff_t words[];
};

/* Compilers differ in what .true. is: 1, or -1. */
struct dio_logical {
    uint8_t type_code;
    int8_t truth;
};

/* Places in `words`, and what the compiler puts in the type's byte for each dart_type. */
struct dio_layout {
    size_t first_extent_word, first_stride_word, words_per_dimension;
    uint16_t rank_byte, type_byte;
    uint8_t type_codes[DART_BFLOAT16 + 1];
    struct dio_logical logicals[2]; /* of the kind c_bool, and of the default one */
};
_Static_assert(sizeof(struct dio_layout) <= 7 * sizeof(size_t), "compiled programs have this room");

void dart_fortran_survey(const struct dio_descriptor *plane, const struct dio_descriptor *cube,
                         struct dio_layout *layout);

/* Each is a scalar of one dart_type, in their order; Fortran has no unsigned ones. */
void dart_fortran_survey_types(
    const struct dio_descriptor *int8, const struct dio_descriptor *int16,
    const struct dio_descriptor *int32, const struct dio_descriptor *int64,
    const struct dio_descriptor *float32, const struct dio_descriptor *float64,
    const struct dio_descriptor *complex64, const struct dio_descriptor *complex128,
    const struct dio_descriptor *text, struct dio_layout *layout);

/* After that. The reals are wider if the compiler lacks them, and the logicals are true. */
void dart_fortran_survey_small_types(const struct dio_descriptor *float16,
                                     const struct dio_descriptor *bfloat16,
                                     const struct dio_descriptor *c_bool,
                                     const struct dio_descriptor *logical,
                                     struct dio_layout *layout);

/* What .true. is in the array, as an integer of its elements' size; or 0 if it is not logical. */
int8_t dio_truth_of(const struct dio_descriptor *array, const struct dio_layout *layout);

/* 0 if the elements are of no dart_type. A logical of any size is DART_BOOL. */
dart_type dio_type_of(const struct dio_descriptor *array, const struct dio_layout *layout);

struct dio_section dio_section_of(const struct dio_descriptor *array,
                                  const struct dio_layout *layout);

size_t dio_trimmed_length(const struct dio_descriptor *string);

/* A string without its trailing blanks, for the caller to free; or NULL. */
char *dio_trimmed_copy(const struct dio_descriptor *string);

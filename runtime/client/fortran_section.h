/* A Fortran array, or a section of one, as a series of contiguous runs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    DIO_RANK_MAX = 15
};

/* The first dimension varies fastest. */
struct dio_section {
    uint8_t *first;
    size_t element_bytes;
    int rank;
    bool assumed_size; /* the last extent is then unknown */
    int64_t extents[DIO_RANK_MAX], strides_bytes[DIO_RANK_MAX];
};

struct dio_walk {
    const struct dio_section *section;
    size_t size_bytes, run_bytes; /* equal if the section is contiguous */
    int inner_rank;               /* how many dimensions one run spans */
    int64_t indices[DIO_RANK_MAX];
    uint8_t *run;
    size_t passed_bytes; /* of this run */
};

struct dio_walk dio_walk_start(const struct dio_section *section);

/* Returns where the walk is, and moves on by `size_bytes`, which must not pass the run's end. */
uint8_t *dio_walk_take(struct dio_walk *walk, size_t size_bytes);

/* These copy the section's next `size_bytes` to or from contiguous memory. */
void dio_walk_gather(struct dio_walk *walk, uint8_t *packed, size_t size_bytes);
void dio_walk_scatter(struct dio_walk *walk, const uint8_t *packed, size_t size_bytes);

/* Quantities as people type them: "64MiB", "40 MB", "5 Gb/s", "8s", "1h30min", "16k", "5%". */
#pragma once

#include "core/base.h"

enum dio_quantity {
    DIO_QUANTITY_COUNT,
    DIO_QUANTITY_BYTES,
    DIO_QUANTITY_BYTES_PER_S,
    DIO_QUANTITY_NANOSECONDS,
    DIO_QUANTITY_PARTS_PER_MILLION, /* typed as a percentage */
};

/* Returns false unless all of `text` is a quantity of that kind, with its unit. */
bool dio_parse_quantity(const char *text, enum dio_quantity kind, uint64_t *value);

/* What to type instead, such as "a size with a unit, like 64MiB". */
const char *dio_quantity_hint(enum dio_quantity kind);

struct dio_quantity_text {
    char text[32];
};

struct dio_quantity_text dio_format_quantity(uint64_t value, enum dio_quantity kind);

/* For an operator whose only parameter is a whole number. */
#pragma once

#include <dartio_operator.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct whole_parameter {
    const char *key;
    long least, most;
};

/* Leaves `*value` alone if the parameter is not given. */
static inline int read_only_parameter(struct whole_parameter wanted, const dart_parameter *given,
                                      size_t count, long *value, dart_complaint *complaint)
{
    for (size_t i = 0; i < count; i++) {
        char *end;
        *value = strtol(given[i].value, &end, 10);
        if (strcmp(given[i].key, wanted.key) == 0 && end != given[i].value && !*end &&
            *value >= wanted.least && *value <= wanted.most)
            continue;
        snprintf(complaint->text, sizeof complaint->text,
                 "it takes %s=N, with N from %ld to %ld, and not %s=%s", wanted.key, wanted.least,
                 wanted.most, given[i].key, given[i].value);
        return -EINVAL;
    }
    return 0;
}

/* What the hooks have in common: parameters, complaints and the output file. */
#pragma once

#include <dartio_operator.h>
#include <stdbool.h>
#include <stdio.h>

/* Returns `error`. */
__attribute__((format(printf, 3, 4))) int complain(dart_complaint *complaint, int error,
                                                   const char *format, ...);
int complain_of_memory(dart_complaint *complaint);

/* For the reason in errno. */
int complain_of_output(dart_complaint *complaint);

/* Returns `error`, or else that of any write to the file. */
int close_output(FILE *file, int error, dart_complaint *complaint);

struct parameter {
    const char *key;
    const char **value; /* NULL beforehand, and afterwards if it is not given */
};

/* `known` ends with a NULL key. Refuses what is unknown, empty or given twice. */
int match_parameters(const dart_parameter *given, size_t count, const struct parameter *known,
                     dart_complaint *complaint);

/* A whole number from 1 to `most`. Leaves `*value` alone if `text` is NULL. */
int parse_count(const char *key, const char *text, uint64_t most, uint64_t *value,
                dart_complaint *complaint);

/* Gives a copy of `settings`, for free() to destroy. */
int keep_state(const void *settings, size_t size, void **state, dart_complaint *complaint);

/* The variable of that name, or every one if `name` is NULL. */
struct chosen {
    const dart_variable *first, *end;
};
int choose_variables(const dart_job *job, const char *name, struct chosen *chosen,
                     dart_complaint *complaint);

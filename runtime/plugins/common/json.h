/* Writes an operator's output as JSON, as it goes. A `key` is NULL within an array. */
#pragma once

#include "common/numbers.h"

#include <stdio.h>

struct json {
    FILE *file;
    int depth;
    int line_depth; /* what lies deeper is written on one line */
    bool is_first;
    char closers[8];
};

/* Creates the job's output, says which step it is of, and opens the object "variables". */
int json_begin_step(struct json *json, const dart_job *job, int line_depth,
                    dart_complaint *complaint);

/* Closes all that is open. Returns `error`, or else that of the writing. */
int json_end_step(struct json *json, int error, dart_complaint *complaint);

/* Opens the variable's object, and says what the variable is. */
void json_begin_variable(struct json *json, const dart_variable *variable);

/* What is said of a complex variable is said twice, in the objects "real" and "imag". */
void json_begin_component(struct json *json, const dart_variable *variable, int component);
void json_end_component(struct json *json, const dart_variable *variable);

void json_begin_object(struct json *json, const char *key);
void json_begin_array(struct json *json, const char *key);
void json_end(struct json *json);

void json_integer(struct json *json, const char *key, __int128_t value);
void json_integers(struct json *json, const char *key, const uint64_t *values, size_t count);

/* With the digits that give back the very double, or as "NaN", "Infinity" or "-Infinity". */
void json_real(struct json *json, const char *key, double value);

/* "min" and "max", which are "NaN" if it is empty. */
void json_extent(struct json *json, struct extent extent, enum kind kind);

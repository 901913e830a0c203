/* Writes a JSON object as it goes. A `key` is NULL within an array. */
#pragma once

#include "core/base.h"

#include <stdio.h>

struct dio_json {
    FILE *file;
    int depth;
    int line_depth; /* what lies deeper is written on one line */
    bool is_first;
    char closers[8];
};

/* Finishing closes all that is open, and ends the line. */
struct dio_json dio_json_start(FILE *file, int line_depth);
void dio_json_finish(struct dio_json *json);

void dio_json_begin_object(struct dio_json *json, const char *key);
void dio_json_begin_array(struct dio_json *json, const char *key);
void dio_json_end(struct dio_json *json);

/* A byte that is not UTF-8 is escaped as Python's os.fsdecode has it. */
void dio_json_bytes(struct dio_json *json, const char *key, const char *bytes, size_t length);
void dio_json_text(struct dio_json *json, const char *key, const char *text);

void dio_json_bool(struct dio_json *json, const char *key, bool value);
void dio_json_integer(struct dio_json *json, const char *key, __int128_t value);
void dio_json_integers(struct dio_json *json, const char *key, const uint64_t *values,
                       size_t count);

/* With the digits that give back the very double, or as "NaN", "Infinity" or "-Infinity". */
void dio_json_real(struct dio_json *json, const char *key, double value);

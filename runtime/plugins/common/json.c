#include "common/json.h"

#include "base/json.h"
#include "common/hooks.h"

#include <stdlib.h>
#include <string.h>

static void begin_value(struct json *json, const char *key)
{
    if (!json->is_first)
        fputc(',', json->file);
    if (json->depth <= json->line_depth)
        fprintf(json->file, "\n%*s", json->depth, "");
    else if (!json->is_first)
        fputc(' ', json->file);
    json->is_first = false;
    if (key) {
        dio_json_write_text(json->file, key);
        fputs(": ", json->file);
    }
}

static void begin_container(struct json *json, const char *brackets)
{
    fputc(brackets[0], json->file);
    json->closers[json->depth++] = brackets[1];
    json->is_first = true;
}

void json_begin_object(struct json *json, const char *key)
{
    begin_value(json, key);
    begin_container(json, "{}");
}

void json_begin_array(struct json *json, const char *key)
{
    begin_value(json, key);
    begin_container(json, "[]");
}

void json_end(struct json *json)
{
    if (json->depth-- <= json->line_depth && !json->is_first)
        fprintf(json->file, "\n%*s", json->depth, "");
    fputc(json->closers[json->depth], json->file);
    json->is_first = false;
}

static void json_text(struct json *json, const char *key, const char *text)
{
    begin_value(json, key);
    dio_json_write_text(json->file, text);
}

void json_integer(struct json *json, const char *key, __int128_t value)
{
    char digits[48] = "", *first = &digits[sizeof digits - 1];
    __int128_t rest = value;
    do
        *--first = (char)('0' + abs((int)(rest % 10)));
    while (rest /= 10);
    begin_value(json, key);
    fprintf(json->file, "%s%s", value < 0 ? "-" : "", first);
}

void json_integers(struct json *json, const char *key, const uint64_t *values, size_t count)
{
    int line_depth = json->line_depth;
    json_begin_array(json, key);
    json->line_depth = 0;
    for (size_t i = 0; i < count; i++)
        json_integer(json, NULL, values[i]);
    json_end(json);
    json->line_depth = line_depth;
}

void json_real(struct json *json, const char *key, double value)
{
    if (!isfinite(value)) {
        json_text(json, key, isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
        return;
    }
    char text[32];
    int digits = 15;
    do
        snprintf(text, sizeof text, "%.*g", digits++, value);
    while (digits <= 17 && strtod(text, NULL) != value);
    begin_value(json, key);
    fprintf(json->file, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

static void json_number(struct json *json, const char *key, enum kind kind, union number number)
{
    if (kind == REAL)
        json_real(json, key, number.as_real);
    else if (kind == SIGNED)
        json_integer(json, key, number.as_signed);
    else
        json_integer(json, key, number.as_unsigned);
}

void json_extent(struct json *json, struct extent extent, enum kind kind)
{
    if (extent_is_empty(extent)) {
        json_real(json, "min", NAN);
        json_real(json, "max", NAN);
    } else {
        json_number(json, "min", kind, extent_min(extent, kind));
        json_number(json, "max", kind, extent_max(extent, kind));
    }
}

void json_begin_variable(struct json *json, const dart_variable *variable)
{
    size_t ndim = (size_t)variable->info.ndim;
    json_begin_object(json, variable->name);
    json_text(json, "type", type_of(variable)->name);
    json_integers(json, "shape", variable->info.shape, ndim);
    json_integers(json, "origin", variable->origin, ndim);
    json_integers(json, "stride", variable->stride, ndim);
}

void json_begin_component(struct json *json, const dart_variable *variable, int component)
{
    if (type_of(variable)->components > 1)
        json_begin_object(json, component ? "imag" : "real");
}

void json_end_component(struct json *json, const dart_variable *variable)
{
    if (type_of(variable)->components > 1)
        json_end(json);
}

int json_begin_step(struct json *json, const dart_job *job, int line_depth,
                    dart_complaint *complaint)
{
    *json = (struct json){fopen(job->output, "we"), .line_depth = line_depth};
    if (!json->file)
        return complain_of_output(complaint);
    begin_container(json, "{}");
    json_text(json, "series", job->series);
    json_integer(json, "step", job->step);
    json_integer(json, "writers", job->writers);
    json_begin_object(json, "variables");
    return 0;
}

int json_end_step(struct json *json, int error, dart_complaint *complaint)
{
    while (json->depth > 0)
        json_end(json);
    fputc('\n', json->file);
    return close_output(json->file, error, complaint);
}

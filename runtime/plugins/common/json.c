#include "common/json.h"

#include "common/hooks.h"

static void json_number(struct dio_json *json, const char *key, enum kind kind, union number number)
{
    if (kind == REAL)
        dio_json_real(json, key, number.as_real);
    else if (kind == SIGNED)
        dio_json_integer(json, key, number.as_signed);
    else
        dio_json_integer(json, key, number.as_unsigned);
}

void json_extent(struct dio_json *json, struct extent extent, enum kind kind)
{
    if (extent_is_empty(extent)) {
        dio_json_real(json, "min", NAN);
        dio_json_real(json, "max", NAN);
    } else {
        json_number(json, "min", kind, extent_min(extent, kind));
        json_number(json, "max", kind, extent_max(extent, kind));
    }
}

void json_begin_variable(struct dio_json *json, const dart_variable *variable)
{
    size_t ndim = (size_t)variable->info.ndim;
    dio_json_begin_object(json, variable->name);
    dio_json_text(json, "type", type_of(variable)->name);
    dio_json_integers(json, "shape", variable->info.shape, ndim);
    dio_json_integers(json, "origin", variable->origin, ndim);
    dio_json_integers(json, "stride", variable->stride, ndim);
}

void json_begin_component(struct dio_json *json, const dart_variable *variable, int component)
{
    if (type_of(variable)->components > 1)
        dio_json_begin_object(json, component ? "imag" : "real");
}

void json_end_component(struct dio_json *json, const dart_variable *variable)
{
    if (type_of(variable)->components > 1)
        dio_json_end(json);
}

int json_begin_step(struct dio_json *json, const dart_job *job, int line_depth,
                    dart_complaint *complaint)
{
    FILE *file = fopen(job->output, "we");
    if (!file)
        return complain_of_output(complaint);
    *json = dio_json_start(file, line_depth);
    dio_json_text(json, "series", job->series);
    dio_json_integer(json, "step", job->step);
    dio_json_integer(json, "writers", job->writers);
    dio_json_begin_object(json, "variables");
    return 0;
}

int json_end_step(struct dio_json *json, int error, dart_complaint *complaint)
{
    dio_json_finish(json);
    return close_output(json->file, error, complaint);
}

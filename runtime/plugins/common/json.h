/* The parts of JSON that the operators' outputs share. */
#pragma once

#include "base/json.h"
#include "common/numbers.h"

/* Creates the job's output, says which step it is of, and opens the object "variables". */
int json_begin_step(struct dio_json *json, const dart_job *job, int line_depth,
                    dart_complaint *complaint);

/* Closes all that is open. Returns `error`, or else that of the writing. */
int json_end_step(struct dio_json *json, int error, dart_complaint *complaint);

/* Opens the variable's object, and says what the variable is. */
void json_begin_variable(struct dio_json *json, const dart_variable *variable);

/* What is said of a complex variable is said twice, in the objects "real" and "imag". */
void json_begin_component(struct dio_json *json, const dart_variable *variable, int component);
void json_end_component(struct dio_json *json, const dart_variable *variable);

/* "min" and "max", which are "NaN" if it is empty. */
void json_extent(struct dio_json *json, struct extent extent, enum kind kind);

/* A stream's failure, in words for its client. */
#pragma once

#include "core/destination.h"

/* Where a file failed. The file itself is gone by the time that its result is composed. */
struct dio_failure_place {
    const char *path; /* or NULL */
    const char *home; /* in its target, or NULL */
};

struct dio_failure_place dio_failure_place_of(const struct dio_file *file);

/* Gives `result` its whole text, for which `room` may be used. */
void dio_explain_result(struct dio_message *result, struct dio_failure_place place,
                        char room[DIO_NAME_MAX_BYTES]);

/* Of the errors of store/tenure.h, or else NULL. */
const char *dio_explain_tenure(int error);

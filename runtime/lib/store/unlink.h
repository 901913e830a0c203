/* Removes the parts of an expired step, while new commits may be landing on their very names. */
#pragma once

#include "store/directory.h"
#include "store/steps.h"

struct dio_expired_part {
    uint32_t rank;
    struct dio_stream_id stream;
    struct dio_file_status status; /* only this file is to go */
};

typedef DIO_ARRAY(struct dio_expired_part) dio_expired_parts;

/* The directory stays if anything else is in it. Returns a negative errno, without a message. */
int dio_unlink_step(struct dio_directory *directory, struct dio_step_path path,
                    const dio_expired_parts *parts);

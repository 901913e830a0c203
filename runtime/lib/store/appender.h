/* A daemon's end of store/segments.h. Any thread may append, and those that do so together share
 * one write. Functions return a negative errno, without a message. */
#pragma once

#include "store/group_commit.h"
#include "store/segments.h"

#include <stdatomic.h>

struct dio_appender_place {
    enum dio_segment_kind kind;
    const char *destination; /* as the user gave it */
    const char *path;        /* of the segments' directory within that, with a slash at its end */
    int directory;           /* that directory for manifests, and the root for the log */
    enum dio_fs_kind fs_kind;
};

struct dio_appender {
    struct dio_appender_place place;
    atomic_bool marks; /* its segments' ids, from now on */
    struct dio_appender_lane {
        struct dio_appender *appender;
        struct dio_group_commit writes;
        struct dio_open_segment *_Atomic idle; /* a write takes it out */
    } lanes[2];                                /* by whether they are private */
};

/* Makes no call. The place's texts and descriptor are borrowed. */
void dio_appender_init(struct dio_appender *appender, struct dio_appender_place place);
void dio_appender_close(struct dio_appender *appender);

/* The record is durable on return. After a sealed record in a manifest, the step has no
 * completion record. Gives -ESTALE if the place's path no longer leads to its directory. */
int dio_appender_add(struct dio_appender *appender, struct dio_record record, bool is_private);

/* A series as it lies on disk, put before core/series.h. Functions fail with a message. */
#pragma once

#include "base/array.h"
#include "store/committed.h"

typedef DIO_ARRAY(uint64_t) dio_numbers;

/* The numbers of what may be steps, ascending. A series that does not exist has none, and
 * one behind a symbolic link gives -ELOOP. */
int dio_series_list(int root, const char *series, dio_numbers *numbers);

struct dio_step_walk {
    struct dio_catalog *catalog;
    const char *series;
    uint64_t began_ns;
    bool until_decided; /* stop once it is clear whether the step is complete */
    bool is_wary;       /* count what may be a part as a doubt. This may read from each file */

    /* If set, is called for each part. */
    void (*visit)(void *context, const struct dio_committed *part);
    void *context;
};

/* Adds up the committed parts that are in place, at the size they were committed with. */
int dio_step_survey(const struct dio_step_walk *walk, uint64_t number, struct dio_step *step);

/* Surveys a step until it is clear whether it is complete, in doubt, or neither. */
int dio_step_judge(struct dio_catalog *catalog, const char *series, uint64_t number,
                   uint64_t began_ns, struct dio_step *step);

/* For a step that is in doubt: fails with -ENODATA, naming the parts. */
int dio_step_fail_in_doubt(const char *series, const struct dio_step *step);

/* "SERIES/STEP/", which a rank or nothing may follow. */
struct dio_step_path {
    char text[DIO_NAME_MAX_BYTES + 48];
};

struct dio_step_path dio_step_path(const char *series, uint64_t step);

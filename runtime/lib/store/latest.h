/* The newest complete step of a series. Finding it opens every part, and every rank asks, so an
 * answer is reused for as long as the directories it came from have not changed. */
#pragma once

#include "store/steps.h"

struct dio_latest_answer {
    uint64_t series_hash, at_most;
    struct dio_step step; /* not complete if there is none */
    dio_numbers surveyed;
    uint64_t parts_opened;
    uint64_t fingerprint;   /* of the series' directory and those of `surveyed` */
    uint64_t first_seen_ns; /* the fingerprint */
    uint64_t trusted_until_ns;
};

/* Zeroed and with its lock initialised, it is ready. */
struct dio_latest {
    pthread_mutex_t lock;
    struct dio_latest_answer answers[8];
    size_t questions; /* different ones so far */
};

/* Fails with a message: -ENOENT if there is no such step. Any thread may ask. */
int dio_latest_step(struct dio_latest *latest, struct dio_catalog *catalog, const char *series,
                    uint64_t at_most, struct dio_step *step);
void dio_latest_free(struct dio_latest *latest);

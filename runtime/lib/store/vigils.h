/*
 * Requests for a next step, while they wait. Those that ask the same share a *vigil*, which looks
 * when this daemon has published a part of the series, and now and then for what others may have.
 * So a waiting follower takes no thread, and many cost no more calls than one.
 */
#pragma once

#include "store/generation.h"

struct dio_vigils;

struct dio_waiter {
    /* Set by whoever asks. */
    const char *series;
    const struct dio_fetch *asked;

    /* Set with the answer. */
    struct dio_fetched answer;
    char *reason; /* with an error; to free */

    struct dio_list in_vigil;
    uint64_t until_ns;
};

/* Called with the lock held, for a waiter that has its answer and has left its vigil. */
typedef void dio_waiter_answered(struct dio_store *store, struct dio_waiter *waiter);

/* They share the store's lock. They start no thread until somebody waits. */
struct dio_vigils *dio_vigils_create(struct dio_store *store, dio_waiter_answered *answered);
void dio_vigils_destroy(struct dio_vigils *vigils);

/* Hold the lock for these. */
void dio_vigils_join(struct dio_vigils *vigils, struct dio_waiter *waiter);
void dio_vigils_leave(struct dio_waiter *waiter);

/* Tells of a part that has been published. Without the lock. */
void dio_vigils_wake(struct dio_vigils *vigils, const char *series, uint64_t step);

/* A thread that works in rounds: one at its start, one when it has been woken or its time has come,
 * and one at its end. Wake-ups that arrive together cause one round. */
#pragma once

#include "core/base.h"

#include <pthread.h>

struct dio_next_round {
    uint64_t if_woken_ns; /* it rests until then, so that work gathers */
    uint64_t anyway_ns;   /* or DIO_NEVER */
};

typedef struct dio_next_round dio_round(void *context, bool is_last);

struct dio_background {
    dio_round *round;
    void *context;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool woken, finishing;
};

void dio_background_start(struct dio_background *background, const char *name, dio_round *round,
                          void *context);
void dio_background_wake(struct dio_background *background);

/* Waits for the last round. */
void dio_background_finish(struct dio_background *background);

/* Runs another program for a daemon. */
#pragma once

#include <stdbool.h>

struct dio_program {
    const char *const *words; /* ending in NULL. No shell sees them */
    int input;                /* its stdin, or negative for none */

    /* Whether it starts with the signals that the calling thread blocks and ignores, and so gets
     * none before it has chosen its own. */
    bool inherits_signals;
};

/* Waits for its end, and returns its wait status, or a negative errno if it could not be run. */
int dio_program_run(struct dio_program program);

/* Operators are other people's code. Each runs in a process of its own, side by side with the rest
 * of its chain, where it can crash or hang without harm to them. */
#pragma once

#include "base/error.h"
#include "derive/view.h"

struct dio_worker {
    struct dio_stage stage;
    void *context;

    int error;
    char reason[DIO_ERROR_TEXT_BYTES];
};

/* Returns when all have ended. `work` fails with a message. The result is 0, or the signal, SIGINT
 * or SIGTERM, for which the workers were stopped and this process should end. */
int dio_workers_run(struct dio_worker *workers, size_t count,
                    int (*work)(struct dio_stage stage, void *context));

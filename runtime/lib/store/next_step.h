/* One look for the step that a follower is to get next. Any thread may look. */
#pragma once

#include "store/directory.h"

struct dio_next_question {
    const char *series;
    uint64_t cursor;
    enum dio_writers writers;
    bool presumes_dead;  /* see struct dio_follow */
    bool asks_for_holds; /* even if it presumes nothing */
    uint64_t guess_end;  /* of a step that may be the next; or 0 */
};

/* Sets the answer's `next`, `step`, `writers` and `is_unattended`. Fails with a message. */
int dio_look_for_next_step(struct dio_directory *directory,
                           const struct dio_next_question *question, struct dio_fetched *answer);

/*
 * One lock guards all of this library's state. A thread that holds it is "inside": it takes no
 * signal and no cancellation, and the wrappers leave its calls to libc. Threads started from
 * inside, which are libdartio's and the worker, are inside for life.
 */
#pragma once

#include <stdbool.h>

bool is_inside(void);
void enter(void);
void leave(void); /* restores the errno that enter() found */

/* Leaves, and turns a negative errno into libc's -1. Other values, and PASS, stay as they are. */
long leave_with(long result);

/* For a thread that is inside, and has to wait for another. */
void unlock(void);
void lock(void);

/* Sleeps without the lock, so anything may have changed afterwards. `round` counts from 0, and
 * later rounds sleep longer. */
void back_off(unsigned round);

void guard_reset_after_fork(void);

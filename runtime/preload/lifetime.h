#pragma once

#include "core/base.h"

/* Before the process ends or becomes another program: waits until its changes have landed, so that
 * whoever comes next finds them, with or without the library. Returns 0 or a negative errno. */
int drain(const char *call);

/* The new program may not load the library. So this waits for all that is pending, and returns a
 * negative errno if that program could publish what this process has lost. */
int await_turn_to_start(const char *call);

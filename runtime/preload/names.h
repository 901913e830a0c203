/* The calls that change something by its path. They return what libc would, or PASS. */
#pragma once

#include "core/base.h"

int rename_in_order(int directory, const char *given, int new_directory, const char *new_given,
                    unsigned flags);

/* `flags` are those of unlinkat. */
int unlink_in_order(int directory, const char *given, int flags);

enum path_use {
    MAKES_NAME,
    CHANGES_FILE,
    CHANGES_LINK, /* itself, if it is one */
    MAKES_OR_CHANGES_FILE,
};

/* For a change that cannot be deferred: waits for all that is pending, unless the call is bound to
 * fail, like every rank's mkdir but the first. */
int await_turn_at(const char *call, int directory, const char *given, enum path_use use);

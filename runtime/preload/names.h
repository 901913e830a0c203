/* The calls that change something by its path. They return what libc would, or PASS. */
#pragma once

#include "preload/cache.h"

int rename_in_order(int directory, const char *given, int new_directory, const char *new_given,
                    unsigned flags);

/* `flags` are those of unlinkat. */
int unlink_in_order(int directory, const char *given, int flags);

/* For a change to a file that cannot be deferred: waits for all that is pending, unless the call is
 * bound to fail. */
int await_turn_at(const char *call, int directory, const char *given, bool follows);

/* The same for a call that makes a name, like mkdir, which fails at once in every rank but the
 * first. After PASS, no other process can be promised the name until the end. */
int making_begin(struct claim *claim, const char *call, int directory, const char *given,
                 bool may_exist);
void making_end(struct claim *claim);

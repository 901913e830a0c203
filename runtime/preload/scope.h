/* Which files are the cache's concern. Paths are absolute and without links, unless `given`. */
#pragma once

#include "core/base.h"

/* Each has the duties of those before it. */
enum role {
    ROLE_UNKNOWN,
    ROLE_IGNORED, /* no file, or one that no restart reads, such as MPI's under /tmp */
    ROLE_ORDERED, /* it could be a marker, so a change to it waits for the pending ones */
    ROLE_PLAIN,   /* it is under DIR, so it could be a cached file by another name */
    ROLE_CACHED,  /* it matches a glob */
};

void scope_configure(void);
bool scope_is_configured(void);
enum role role_of_path(const char *path);

/* The path from DIR if it is under that, or else all of it. */
const char *name_in_scope(const char *path);

/* A look at the text alone, quick enough for every call. It misses a symbolic link that leads to a
 * matching file; such a file is written directly, and in order. */
bool may_match(int directory, const char *given);
void scope_note_working_directory(void);

/* Tells the trace which globs this matches, for the first file of each. */
void scope_note_matches(const char *path);

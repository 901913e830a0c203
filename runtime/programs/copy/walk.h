/* From the paths on the command line to files, directories and links, and their names at the
 * destination. */
#pragma once

#include "copy/progress.h"
#include "core/limits.h"

#include <fts.h>

struct walk {
    char *const *paths;        /* ends with NULL */
    const char *into;          /* a relative path, maybe "." */
    struct progress *progress; /* hears of what is left out; NULL for a silent walk */

    size_t next_path;
    FTS *tree;            /* of the path before that, or NULL */
    size_t unnamed_bytes; /* the beginning of its entries' paths that is no part of their names */
    void *names;          /* a search tree of those given out, if there are several paths */
};

/* Its strings last until the next call. */
struct found_file {
    const char *path;
    char name[DIO_NAME_MAX_BYTES + 1]; /* empty for the receiver's own directory */
    const struct stat *status;
    size_t depth; /* 0 for a path on the command line */
};

/* A directory comes before what it holds. Set the first three fields, zero the rest, and call this
 * until it returns false. */
bool walk_next(struct walk *walk, struct found_file *found);

/* What is known of a destination's commits, for a daemon or for a program that only reads. It is
 * all read when it is first needed. Any thread may use it. */
#pragma once

#include "base/parallel.h"
#include "store/folders.h"
#include "store/log_index.h"

struct dio_catalog {
    int root;
    const char *destination; /* the path as the user gave it */
    enum dio_fs_kind kind;
    bool may_write; /* completion records, and what a dead pruner has left half done */
    struct dio_parallel *parallel;
    struct dio_folders folders;
    struct dio_log_index log;
    struct dio_cache surveys, answers, files;
    atomic_uint_fast64_t progress; /* changes for as long as a slow answer is getting nearer */
};

/* Takes `root`, and borrows `destination`. It must not be moved. */
void dio_catalog_init(struct dio_catalog *catalog, int root, const char *destination);

/* For a program that is given a destination. Exits with a message if `path` cannot be opened. */
void dio_catalog_open(struct dio_catalog *catalog, const char *path);
void dio_catalog_close(struct dio_catalog *catalog);

/* Gives back the descriptors and the memory that have not been used for a while. */
void dio_catalog_rest(struct dio_catalog *catalog);

/* Lets go of all that is open beneath a directory, whose path ends in a slash. NFS cannot remove a
 * file that is open on the same node. */
void dio_catalog_forget(struct dio_catalog *catalog, const char *path);

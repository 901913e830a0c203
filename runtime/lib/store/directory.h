/* A destination directory, with its bookkeeping in .dartio/. */
#pragma once

#include "store/catalog.h"
#include "store/journal.h"
#include "store/lease.h"
#include "store/targets.h"
#include "store/trash.h"

struct dio_directory {
    int root;
    const char *given_path; /* which may come to lead elsewhere */
    char *path;             /* absolute */
    enum dio_fs_kind kind;
    int refusal;       /* why nothing can be written here, as a negative errno; or 0 */
    uint64_t identity; /* the same for every daemon on this directory, however it is mounted */
    struct dio_file_status landmark; /* by which it is known again */
    struct dio_group_commit looks;
    struct dio_catalog catalog;
    pthread_mutex_t reading_back;
    atomic_uint open_files;
    atomic_uint_fast64_t progress; /* counts finished steps, so that a hung disk shows */

    /* Unless there is a `refusal`. */
    struct dio_lease *lease;
    int fences;
    struct dio_appender log;
    struct dio_journal *journal;
    struct dio_trash trash;
    struct dio_targets targets;
    atomic_bool has_links; /* into targets, though maybe not into this daemon's */
    bool keeps_cache;      /* somebody is about to read the files */
    uint64_t keep_steps;
};

/* Creates what is missing. Fails with a message, and must be closed even then. */
int dio_directory_open(struct dio_directory *directory, const char *path);

/* Gives -ESTALE unless the path still leads here, with the bookkeeping that was opened in place.
 * Otherwise it gives 1 if there may be fences, and 0 if there are none. */
int dio_directory_look(struct dio_directory *directory);

/* Turns on managed writes, before any file is made. Fails with a message. */
int dio_directory_manage(struct dio_directory *directory, const char *const *targets, size_t count,
                         uint32_t writers_max);
void dio_directory_close(struct dio_directory *directory);

/* What dartio has on record of a file at the source, if that lies in a step: a destination's, or
 * one that was taken out of a destination together with its manifests. */
#pragma once

#include "store/survey.h"

/* Zeroed, it is that of a file that nothing is known of. */
struct origin {
    struct dio_writer writer;

    /* If it was committed as a part. */
    uint64_t version; /* or else 0 */
    uint64_t size_bytes, chunk_bytes;
    uint64_t *checksums; /* for the owner to free */
};

/* The step that was asked about last, since a walk meets its parts in a row. Zeroed at first. */
struct origins {
    char *directory;           /* as the walk has it; or NULL */
    char *failure;             /* why its records cannot be read; or NULL */
    struct dio_survey *survey; /* NULL if it is no step */
    struct dio_step_path step; /* beneath `root` */

    char root[PATH_MAX]; /* empty while there is no catalog */
    struct dio_catalog catalog;
};

/* Fails with a message. */
int origins_find(struct origins *origins, const char *path, struct origin *origin);

/* Has the next search read the records anew. Call it at the end too. */
void origins_forget(struct origins *origins);

/* What the receiver is to record for a copy under `name`. */
struct dio_writer origin_writer_at(const struct origin *origin, const char *name);

/* Whether a symbolic link stands for a file in one of its destination's targets. */
bool is_link_to_target(const char *path);

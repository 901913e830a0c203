/*
 * The directories and symbolic links of a copy. A directory is made, with its mode, before anything
 * is put in it. It gets its times, and may lose its owner's right to write, only at the very end.
 * The receiver answers in any order, so whatever must come later waits for the answer.
 */
#pragma once

#include "base/array.h"
#include "copy/walk.h"
#include "core/client.h"

struct tree_entry {
    struct dio_list in_step;
    const struct tree_entry *parent; /* or NULL */
    enum {
        ENTRY_PENDING,
        ENTRY_MADE,
        ENTRY_FAILED
    } state;
    size_t serial; /* in the order of the walk */
    struct dio_read request;
    char texts[]; /* its path, and the request's */
};

struct tree {
    struct dio_client *client;
    struct progress *progress;

    DIO_ARRAY(struct tree_entry *) ancestors; /* of what the walk found last, by depth */
    struct dio_list waiting, asking;
    size_t count; /* of those */
    size_t entries_added;
    DIO_ARRAY(struct tree_entry *) directories; /* that have been answered, but not finished */
    bool is_finishing;                          /* then they are sorted */
    bool timed_out;
};

void tree_open(struct tree *tree, struct dio_client *client, struct progress *progress);
void tree_close(struct tree *tree);

/* Takes a directory or a link. */
void tree_add(struct tree *tree, const struct found_file *found);

/* The directory that holds what the walk has just found, or NULL if there is none to wait for. */
const struct tree_entry *tree_parent(const struct tree *tree, const struct found_file *found);

void tree_advance(struct tree *tree);

/* Once nothing more will be put in them, gives up to `count_max` directories at once their final
 * modes and times. */
void tree_finish(struct tree *tree, size_t count_max);

static inline bool tree_is_done(const struct tree *tree)
{
    return tree->count == 0 && tree->directories.count == 0;
}

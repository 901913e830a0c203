/*
 * Frees the file in a target when its link is removed or replaced. First the link is *condemned*:
 * it gets a second name in .dartio/trash. From then on anybody can tell by its link count that the
 * file has lost its last real name, so a daemon may die at any point and leave nothing for good.
 * Any thread may call these.
 */
#pragma once

struct dio_trash {
    int root; /* borrowed */

    /* How the name of this destination's directory in each target begins. A copy of the destination
     * has another, and so never frees the original's files. */
    char home[32];
};

/* Call before removing or replacing `entry`. Gives the path of its file, for the caller to free, or
 * NULL if there is none to collect. */
char *dio_trash_condemn(const struct dio_trash *trash, int parent, const char *entry);

/* Call once the link is gone for good. `path` may be NULL. */
void dio_trash_collect(const struct dio_trash *trash, const char *path);

/* Removes a partial file, wherever its bytes lie. Returns a negative errno, without a message. */
int dio_trash_remove(const struct dio_trash *trash, int parent, const char *entry);

/* Finishes what others began. */
void dio_trash_sweep(const struct dio_trash *trash);

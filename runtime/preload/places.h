/* Where a path leads, once the pending changes of names are counted. For use inside. */
#pragma once

#include "preload/cache.h"

struct place {
    struct target target; /* its descriptor is a handle, and its path is `path` */
    char path[PATH_MAX];
    int how;
    bool is_named;   /* else the path is unknown, or not the file's, and nothing can be deferred */
    bool has_slash;  /* after it, so it is a directory or an error */
    bool is_absent;  /* for certain */
    bool is_pending; /* the file system would answer otherwise */
    bool is_idle;    /* nothing at all was pending */
    int error;       /* of a failed change */
    uint64_t begun_before;
    struct claim claim;
};

enum {
    FOLLOWING = 1,   /* a symbolic link in the last place */
    CLAIMING = 2,    /* a cached name, at least if it is absent */
    UNLESS_IDLE = 4, /* the file is looked at only if something is pending */
};

void place_find(struct place *place, int directory, const char *given, int how);

/* Claims both names if one is cached, and looks at them unless nothing is pending. `second` may be
 * NULL. */
void place_find_claimed(struct place *first, int first_directory, const char *first_given,
                        struct place *second, int second_directory, const char *second_given);

/* Lets go of its handle and its claim. */
void place_close(struct place *place);

const char *place_leaf(const struct place *place);
int place_open_directory(const struct place *place); /* a handle, or -1 */

/* A change of names in that directory, to be filled in. */
struct dio_cache_packet place_packet(const struct place *place, enum dio_request_kind kind,
                                     int directory);

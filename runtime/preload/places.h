/* Where a path leads, once the pending changes of names are counted. For use inside. */
#pragma once

#include "preload/cache.h"

enum presence {
    NOT_LOOKED_AT, /* or not to be reached, which is for libc to say */
    IN_DOUBT,      /* the look failed in a way that the program's own call may not */
    ABSENT,
    PRESENT,
};

struct place {
    struct target target; /* its descriptor is a handle, and its path is `path` */
    enum presence presence;
    bool is_pending; /* the file system would answer otherwise */
    char path[PATH_MAX];

    /* Without a name, nothing can be deferred. */
    struct dio_key name;
    int directory, directory_handle; /* the first may be the program's own; the second -1 */
    char leaf[NAME_MAX + 1];
    bool is_behind_descriptor; /* and `path` is as /proc gives it */
    bool has_slash;            /* after the leaf, so it is a directory or an error */

    int how;
    bool is_idle; /* nothing at all was pending */
    int error;    /* of a failed change */
    uint64_t begun_before;
    struct claim claim;
    bool lacks_claim; /* for another process had it, and has left a file there */
};

enum {
    FOLLOWING = 1,   /* a symbolic link in the last place */
    CLAIMING = 2,    /* a cached name, at least if it is absent */
    UNLESS_IDLE = 4, /* the file is looked at only if something is pending */
};

void place_find(struct place *place, int directory, const char *given, int how);

/* Such as /dev/stdout, which leads to an open file whatever has become of its name. */
bool is_descriptor_link(const struct place *place);
void follow_descriptor_link(struct place *place);

/* Claims both names if one is cached, and looks at them unless nothing is pending. `second` may be
 * NULL. */
void place_find_claimed(struct place *first, int first_directory, const char *first_given,
                        struct place *second, int second_directory, const char *second_given);

/* Lets go of its handles and its claim. */
void place_close(struct place *place);

/* A change of names in its directory, to be filled in. That descriptor is -1 if it cannot be had.
 */
struct dio_cache_packet place_packet(struct place *place, enum dio_request_kind kind);

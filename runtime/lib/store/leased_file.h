/*
 * A file in which a daemon notes what others must finish if it dies. Its name begins with the id of
 * the daemon's lease. Many threads append to it and share their writes, and the first write makes
 * it. Functions return a negative errno, without a message.
 */
#pragma once

#include "store/fs.h"
#include "store/group_commit.h"
#include "store/lease.h"

#include <stdatomic.h>

struct dio_leased_kind {
    const char *directory; /* beneath the destination, with a slash at its end */
    const char *ending;
    mode_t mode;
    bool is_durable;
};

struct dio_leased_file {
    const struct dio_leased_kind *kind;
    int root;
    char path[128];
    uint64_t term; /* in any other, another daemon may have finished and removed the file */
    struct dio_group_commit writes;
    atomic_int fd;
    atomic_uint_fast64_t size_bytes;
};

/* Makes no call. */
void dio_leased_file_init(struct dio_leased_file *file, const struct dio_leased_kind *kind,
                          int root, struct dio_lease *lease);

/* A write that stalls or fails leaves zeros before the later ones, and a cargo may come twice. */
int dio_leased_file_append(struct dio_leased_file *file, struct dio_cargo cargo);

/* Once nobody appends. The file stays. */
void dio_leased_file_close(struct dio_leased_file *file);

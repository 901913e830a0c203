/* A stream's partial file: the core's tasks, carried out on disk. It is hidden in the directory of
 * the final name, so it inherits that directory's striping and a rename publishes it. With targets,
 * what is hidden there is a link to it. Functions return a negative errno, without a message. */
#pragma once

#include "core/destination.h"
#include "store/chunks.h"
#include "store/directory.h"

/* A file's `storage`. */
struct dio_partial {
    struct dio_generation *generation; /* from its first task until it is renamed or removed */
    int fd;
    bool is_open;
    bool entry_synced;
    bool is_placed; /* in `target`, rather than in the destination itself */
    uint32_t target;
    char *replaced;        /* the file in a target whose name it has taken, or NULL */
    atomic_bool in_pieces; /* some chunk must be read back for its checksum */
    uint64_t inode, birth_ns;
    const void *tag;         /* its link's, for the observer */
    struct dio_list in_pool; /* while it waits to be synced, and then ... */
    struct dio_file *file;   /* ... this is whose it is */
    struct dio_chunks chunks;
    struct dio_journal_page *journal_page;
};

struct dio_partial_name {
    char text[64];
};

struct dio_partial_name dio_partial_name(struct dio_stream_id stream);

int dio_partial_create(struct dio_directory *directory, struct dio_file *file);
int dio_partial_take_over(struct dio_directory *directory, struct dio_file *file, bool in_place);
int dio_partial_write(struct dio_directory *directory, struct dio_file *file,
                      const struct dio_extent *extent, const void *payload);

/* A file at rest may have been closed to save descriptors. */
int dio_partial_reopen(struct dio_directory *directory, struct dio_file *file);
void dio_partial_close(struct dio_directory *directory, struct dio_file *file);

/* A committed file, opened together with its record, so that every byte read from it is checked.
 * Functions fail with a message that leaves out the file's name. */
#pragma once

#include "store/catalog.h"
#include "store/path.h"

struct dio_committed {
    int fd;
    uint64_t opened_ns;
    struct dio_file_status status;
    struct dio_seal seal;
    bool is_original; /* the very inode that was sealed, rather than what seems a copy of it */

    uint64_t *checksums; /* loaded by the first read */
    uint8_t *chunk;      /* the last one of which only a part was wanted, checked; or NULL */
    uint64_t chunk_index;
};

/* `parent` is the directory that holds `name`. A caller that opens many files says when it began,
 * so that one reading of the log can do for all; others pass DIO_NEVER. Gives -ENODATA for a file
 * without a record, and -EBADMSG, with `seal` set, for one of the wrong size. After a failure there
 * is nothing to close. */
int dio_committed_open_in(struct dio_catalog *catalog, int parent, const char *name,
                          uint64_t walk_began_ns, struct dio_committed *file);
int dio_committed_open(struct dio_catalog *catalog, const char *name, uint64_t walk_began_ns,
                       struct dio_committed *file);
void dio_committed_close(struct dio_committed *file);

/* Whether opening failed for what is or is not under the name, rather than for a fault. */
bool dio_is_not_in_place(int error);

/* Gives -EBADMSG if a chunk that the bytes lie in is damaged. `checksum` is that of `bytes`. */
int dio_committed_read(const struct dio_catalog *catalog, struct dio_committed *file, void *bytes,
                       uint64_t length, uint64_t offset, uint64_t *checksum);

uint64_t dio_committed_memory_bytes(const struct dio_committed *file);

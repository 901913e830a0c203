/* A committed file, opened together with its record, so that every byte read from it is checked.
 * Functions fail with a message that leaves out the file's name. */
#pragma once

#include "store/manifests.h"

#define DIO_NO_CHECKSUMS                                                                           \
    "there are no checksums for it: dartio did not write it, or its step's manifests or "          \
    ".dartio/commits did not come with it"

struct dio_committed {
    int fd;
    char *name;
    uint64_t opened_ns;
    struct dio_file_status status;
    struct dio_seal seal; /* without its outline */
    bool is_original;     /* the very inode that was sealed. Only the log can tell */

    /* Many threads may read. */
    uint64_t *_Atomic checksums;         /* loaded by the first read */
    atomic_uint_fast64_t streamed_bytes; /* in whole, large chunks */
    pthread_mutex_t opening;
    int direct_fd; /* opened by the first such read; or negative */
    pthread_mutex_t lock;
    uint8_t *chunk; /* the last one of which only a part was wanted, checked; or NULL */
    uint64_t chunk_index;
};

/* A caller that opens many files says when it began, so that one reading of the log can do for all;
 * others pass DIO_NEVER. Gives -ENODATA for a file without a record, and -EBADMSG, with `seal` set,
 * for one of the wrong size. After a failure there is nothing to close. */
int dio_committed_open(struct dio_catalog *catalog, const char *name, uint64_t walk_began_ns,
                       struct dio_committed *file);

/* The same for a caller that has the directory that holds `name`, and the seals that its manifests
 * have for that name. */
int dio_committed_open_in(struct dio_catalog *catalog, int parent, const char *name,
                          struct dio_seals seals, uint64_t walk_began_ns,
                          struct dio_committed *file);
void dio_committed_close(struct dio_committed *file);

/* Whether opening failed for what is or is not under the name, rather than for a fault. */
bool dio_is_not_in_place(int error);

int dio_committed_load_checksums(struct dio_catalog *catalog, struct dio_committed *file);

/* Gives -EBADMSG if a chunk that the bytes lie in is damaged, and -ESTALE if the file has gone or
 * turns out to be another commit. `checksum` is that of `bytes`. */
int dio_committed_read(struct dio_catalog *catalog, struct dio_committed *file, void *bytes,
                       uint64_t length, uint64_t offset, uint64_t *checksum);

/* Checks every chunk, from the disk and side by side, without reading holes. `on_progress` is told
 * of bytes that are done, by one thread at a time. */
int dio_committed_verify(struct dio_catalog *catalog, struct dio_committed *file,
                         void (*on_progress)(void *context, uint64_t bytes), void *context);

/* At most. */
uint64_t dio_committed_memory_bytes(const struct dio_committed *file);

/* One version of a file at the source. Reading it gives that version's bytes, or else
 * source_confirm fails. For a part they are also the bytes that were committed. One thread at a
 * time may read, verify and confirm. */
#pragma once

#include "copy/origin.h"
#include "core/client.h"
#include "store/digest.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <time.h>

#define SOURCE_CHANGED (-ESTALE)
#define SOURCE_DAMAGED DIO_ERROR_DAMAGED /* it is not as its origin says */

struct source {
    int fd;
    uint64_t size_bytes;
    struct timespec modified, changed;
    struct dio_metadata metadata;
    bool is_sparse;
    struct origin origin;
    struct dio_chunk_reader unverified; /* what has yet to be checked against that */
    atomic_int error;                   /* the first; it stays */
    unsigned references;                /* the main thread's, as is ... */
    uint64_t counted_bytes;             /* ... how much of it the progress bar has been told of */
};

struct dio_metadata metadata_of(const char *path, const struct stat *status);

/* NULL, with a message, if it is no regular file that can be read. */
struct source *source_open(struct origins *origins, const char *path);
struct source *source_hold(struct source *source);
void source_release(struct source *source);

/* The first range at or after `offset` that is no hole. It is empty if there is none. */
struct dio_range source_next_data(const struct source *source, uint64_t offset);

/* These return `error`. */
int source_check(struct source *source);
int source_verify(struct source *source, uint64_t end); /* the chunks that end by there */
int source_read(struct source *source, void *bytes, size_t size, uint64_t offset);
int source_confirm(struct source *source);

/* In words, until the next failure on this thread. */
const char *source_explain(const struct source *source);

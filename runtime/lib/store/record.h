/* The records of the destination's append-only files. docs/internals/formats.md has the layout. */
#pragma once

#include "core/message.h"

/* The numbers are stored: append only. */
enum dio_record_type {
    DIO_RECORD_SEALED = 1, /* commit log: this partial file is whole, and is to have this name */
    DIO_RECORD_RENAMED,    /* commit log: and now it has */
    DIO_RECORD_OPENED,     /* journal: this partial file may exist */
    DIO_RECORD_EXPIRED,    /* commit log: --keep is about to remove the stream's file */
    DIO_RECORD_REMOVED,    /* commit log: and now it has */
};

struct dio_record {
    enum dio_record_type type;
    struct dio_stream_id stream;
    uint64_t unix_time_ns;
    const char *name;

    /* DIO_RECORD_SEALED */
    struct dio_commit commit;
    uint64_t inode, birth_ns; /* see struct dio_file_status */
    uint64_t chunk_bytes, chunk_count;
    uint64_t *checksums; /* for writing; a reader calls dio_record_checksum */

    /* DIO_RECORD_OPENED */
    uint64_t keep_ns;

    /* For writing, and not stored. A name and checksums say much about a file, so those of a file
     * with a mode of its own go where only the owner can read them. */
    bool is_private;

    /* Filled in by reading. */
    uint64_t offset;
    uint32_t size_bytes;
    const uint8_t *stored_checksums;
};

uint64_t dio_record_checksum(const struct dio_record *record, uint64_t chunk);

/* Records on their way to a file. Zeroed, it is empty. */
struct dio_record_batch {
    uint8_t *bytes;
    size_t size, capacity;
    bool is_private; /* if any record is */
};

void dio_record_add(struct dio_record_batch *batch, struct dio_record record);

/* Calls `visit` for each whole record of a file, or only for those of `stream` if that is not NULL.
 * Returns a negative errno. */
int dio_record_each(int fd, const struct dio_stream_id *stream,
                    void (*visit)(void *context, const struct dio_record *record), void *context);

/* The same for every record between `*offset` and `end`. Moves `*offset` up to the first that is
 * not whole, so that one that is still being written is met again. If that one is damaged rather
 * than torn, it still visits the others, and then gives -EBADMSG. */
int dio_record_each_from(int fd, uint64_t *offset, uint64_t end,
                         void (*visit)(void *context, const struct dio_record *record),
                         void *context);

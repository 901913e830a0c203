/* The records of the destination's append-only files. docs/internals/formats.md has the layout. */
#pragma once

#include "core/message.h"

/* The numbers are stored: append only. */
enum dio_record_type {
    DIO_RECORD_SEALED = 1, /* this partial file is whole, and is to have this name */
    DIO_RECORD_RENAMED,    /* and now it has */
    DIO_RECORD_OPENED,     /* journal: this partial file may exist */
    DIO_RECORD_EXPIRED,    /* commit log: --keep is about to remove the stream's file */
    DIO_RECORD_REMOVED,    /* the same, once it has */
    DIO_RECORD_COMPLETE,   /* begins a completion record */
    DIO_RECORD_PART,       /* in that: a sealed record in brief, and where the whole one lies */
};

enum {
    DIO_BRIEF_CHECKSUMS = 16
};

/* Tells a file from all others that its file system has had; see struct dio_file_status. */
struct dio_file_id {
    uint64_t inode, birth_ns;
};

struct dio_record_place {
    uint64_t segment, offset;
    uint32_t size_bytes;
};

struct dio_record {
    enum dio_record_type type;
    struct dio_stream_id stream;
    uint64_t unix_time_ns; /* 0 is now, for writing */
    const char *name;
    uint64_t keep_ns; /* opened and sealed: how long the client may take to come back */

    /* Sealed, and a part. */
    struct dio_writer writer;
    uint64_t file_bytes;
    uint64_t chunk_bytes, chunk_count;
    const uint64_t *checksums; /* for writing; a reader calls dio_record_checksum */
    bool has_outline;          /* see arrays/outline.h */
    const uint8_t *outline;
    uint32_t outline_bytes;

    /* Sealed, in the commit log: the file, and the one that loses its name to it, if any. */
    struct dio_file_id file, replaced;

    /* A part. */
    struct dio_record_place sealed_at;
    uint64_t directory; /* see struct dio_provenance */

    /* Complete: the step's directory as it was found, and how many bytes follow. Also `writer`. */
    uint64_t stamp, parts_bytes;
    bool is_timely; /* its maker saw the step become complete */

    /* Filled in by reading. */
    uint64_t offset;
    uint32_t size_bytes;
    const uint8_t *stored, *stored_checksums;
};

/* A part has only the first DIO_BRIEF_CHECKSUMS. */
uint64_t dio_record_checksum(const struct dio_record *record, uint64_t chunk);

/* Records on their way to a file. Zeroed, it is empty. */
struct dio_record_batch {
    uint8_t *bytes;
    size_t size, capacity;
};

void dio_record_add(struct dio_record_batch *batch, struct dio_record record);

/* Adds one that has been read, byte for byte. */
void dio_record_copy(struct dio_record_batch *batch, const struct dio_record *record);

typedef void dio_record_visitor(void *context, const struct dio_record *record);

/* Calls `visit` for each whole record among bytes that lay at `*offset`. Moves `*offset` up to the
 * first that is not whole, so that one that is still being written is met again. If that one is
 * damaged rather than torn, it still visits the others, and then gives -EBADMSG. */
int dio_record_each_in(const uint8_t *bytes, size_t size, uint64_t *offset,
                       dio_record_visitor *visit, void *context);

/* For each whole record of a file, or only for those of `stream` if that is not NULL. Returns a
 * negative errno. */
int dio_record_each(int fd, const struct dio_stream_id *stream, dio_record_visitor *visit,
                    void *context);

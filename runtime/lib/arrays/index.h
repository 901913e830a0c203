/*
 * A typed file is the elements of its boxes, one box after the other, then an index that describes
 * them, then a trailer that finds the index. To the protocol it is bytes like any other, so it has
 * every promise that they have. docs/internals/formats.md has the layout.
 *
 * Functions fail with a negative errno and a message.
 */
#pragma once

#include "arrays/box.h"

enum {
    DIO_INDEX_MAX_BYTES = 16 << 20,
    DIO_ATTRIBUTE_MAX_BYTES = 32 << 10,
    DIO_VARIABLE_NAME_MAX_BYTES = 255, /* and an attribute's */
};

/* The numbers are stored: append only. */
enum dio_entry_kind {
    DIO_ENTRY_BOX = 1,
    DIO_ENTRY_ATTRIBUTE, /* of the variable, or of the step if that is "" */
    DIO_ENTRY_NOTE,      /* an attribute of the box before it alone */
};

/* Its pointers are borrowed. */
struct dio_entry {
    enum dio_entry_kind kind;
    const char *variable;
    dart_type type;

    /* A box. */
    uint64_t shape[DART_MAX_DIMS];
    struct dio_box box;
    uint64_t offset; /* of its elements in the file */

    /* The others. */
    const char *name;
    const void *values; /* not aligned */
    uint64_t count;
};

/* Whether such an entry may be stored. */
int dio_entry_check(const struct dio_entry *entry);

bool dio_entry_is_box_of(const struct dio_entry *entry, const char *variable);

/* Encoded entries. Zeroed, it is empty; its owner frees `bytes`. */
struct dio_index {
    uint8_t *bytes;
    size_t size, capacity;
};

/* The entry must have passed its check. */
int dio_index_add(struct dio_index *index, const struct dio_entry *entry);

/* Appends the trailer. Then `bytes` is what ends the file. */
int dio_index_seal(struct dio_index *index);

/* Decodes the entry at `*position`, which starts at 0, and moves on. Returns false at the end. */
bool dio_index_next(const struct dio_index *index, size_t *position, struct dio_entry *entry);

/* The last bytes of a file, for a reader that fetches them itself. */
struct dio_tail {
    uint8_t *bytes;
    size_t size;
    uint64_t file_bytes;
};

/* How long the tail must be to hold the index, as far as it can tell itself. An empty one asks for
 * enough to hold most. */
size_t dio_index_tail_bytes(const struct dio_tail *tail);

/* The tail must be that long. Every entry of the result has passed its check. A file of plain bytes
 * has none. */
int dio_index_parse(const struct dio_tail *tail, struct dio_index *index);

/* A committed file, however it is reached. `read` gives exactly `size` bytes, or fails. */
struct dio_source {
    int (*read)(void *context, void *data, size_t size, uint64_t offset);
    void *context;
};

/* Reads the tail, and parses it. */
int dio_index_load(struct dio_source file, uint64_t file_bytes, struct dio_index *index);

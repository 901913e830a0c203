/* One name in a destination, and what is found under it. */
#pragma once

#include "store/committed.h"

enum item_state {
    ITEM_COMMITTED,
    ITEM_UNCHECKED, /* there is no record of it */
    ITEM_TRUNCATED,
    ITEM_DAMAGED,
    ITEM_MISSING,
    ITEM_UNREADABLE,
    ITEM_DOUBTFUL, /* a step's directory */
    ITEM_GONE,     /* since it was listed; it is never shown */

    /* What an intercepted program may do to its own files. */
    ITEM_CHANGED,
    ITEM_REMOVED,

    /* Operators' outputs. */
    ITEM_DONE,
    ITEM_WAITING, /* pending, as it should be while its step is incomplete */
    ITEM_PENDING,
    ITEM_FAILED,
    ITEM_FORGONE, /* failed, and past mending: its step has gone */
};

struct item {
    char *name;
    enum item_state state;
    bool may_be_part; /* its record may be in a manifest beside it */
    char *reason;     /* or NULL */
    struct dio_file_id file;
    uint64_t size_bytes;
    uint64_t version; /* 0 without a record */
    struct dio_provenance provenance;
    size_t step_length; /* for an output: how much of its name is SERIES/STEP; else 0 */
};

typedef DIO_ARRAY(struct item) item_list;

/* For the caller to free. */
__attribute__((format(printf, 1, 2))) char *must_format(const char *format, ...);

/* Takes `name`. */
struct item item_missing(char *name, const struct dio_seal *seal);

/* `directory` holds the segment, and is empty or ends in a slash. */
struct item item_damaged_segment(const char *directory, enum dio_segment_kind kind,
                                 struct dio_damage damage);

/* `path` is empty or ends in a slash. This thread's error text is the reason. */
struct item item_of_directory(const char *path, enum item_state state);

void item_take_seal(struct item *item, const struct dio_seal *seal);

/* With this thread's error text as the reason. */
void item_fail(struct item *item, enum item_state state);

void item_free(struct item *item);

/* For qsort and bsearch. Numbers in names are compared by their values. */
int item_compare(const void *a, const void *b);

/* A line of JSON. */
void item_print(const struct item *item);

struct examination {
    struct dio_catalog *catalog;
    uint64_t began_ns;

    /* If its step's manifests have been read already. */
    const struct dio_folder *step;
    struct dio_seals seals;

    /* NULL to leave the contents alone. */
    int (*read)(void *context, struct dio_committed *file);
    void *context;
};

/* Opens the item's file, and notes in `item` what is found. Daemons may be at work, so a fault
 * counts only once the same file has shown it twice. The item as it is given is the first time. */
void item_examine(struct item *item, struct examination how);

/* What a destination holds, and what it should hold, found without a daemon and without writing. */
#pragma once

#include "base/array.h"
#include "store/committed.h"

enum item_state {
    ITEM_COMMITTED,
    ITEM_UNCHECKED, /* the log has no record of it */
    ITEM_TRUNCATED,
    ITEM_DAMAGED,
    ITEM_MISSING,
    ITEM_UNREADABLE,
    ITEM_DOUBTFUL, /* a step's directory */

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
    char *reason; /* or NULL */
    uint64_t size_bytes;
    uint64_t version; /* 0 without a record */
    bool is_original; /* see struct dio_committed */
    struct dio_provenance provenance;
    size_t step_length; /* for an output: how much of its name is SERIES/STEP; else 0 */
};

struct inventory {
    struct dio_catalog catalog;
    uint64_t began_ns;
    uint64_t intercepted_since_unix_ns; /* or DIO_NEVER */
    DIO_ARRAY(struct item) items;
};

/* Exits with a message if `path` is no destination. */
void inventory_take(struct inventory *inventory, const char *path);
void inventory_free(struct inventory *inventory);

/* Adds the outputs of operators, in the place of the unchecked files that they would seem. */
void add_outputs(struct inventory *inventory);

/* Adds the damaged segments of the log, and the steps at which a restart would fail for want of
 * records. The items are sorted by name. */
void add_doubts(struct inventory *inventory);

char *must_copy(const char *text);

/* Opens the item's file, and notes in `item` what is found. */
int item_open(struct inventory *inventory, struct item *item, struct dio_committed *file);

/* With this thread's error text as the reason. */
void item_fail(struct item *item, enum item_state state);

/* When a program was first intercepted here, or DIO_NEVER. */
uint64_t first_interception_unix_ns(int root);

/* Restates a fault that an intercepted program's own later calls would explain. */
void allow_for_interception(const struct inventory *inventory, struct item *item);

/* A line of JSON. */
void item_print(const struct item *item);

/* Each returns the exit status. */
int list(const struct inventory *inventory);
int verify(struct inventory *inventory, char *const *names, size_t name_count);

/* What a destination holds, and what it should hold, found without a daemon and without writing.
 * A step is one entry, however many parts it has. A `path` is a directory's, and is empty or ends
 * in a slash. */
#pragma once

#include "derive/ledger.h"
#include "inspect/item.h"

struct step {
    char *path;
    char *series; /* "." for the destination itself; NULL if the directory's name is no number */
    struct dio_step found;
    uint64_t size_bytes; /* of its parts of any run */
    char *failure;       /* why it could not be surveyed, or NULL */
};

/* Without names, everything is selected. */
typedef DIO_ARRAY(char *) name_list;

struct inventory {
    struct dio_catalog *catalog;
    name_list selection; /* borrowed */
    uint64_t began_ns;
    uint64_t intercepted_since_unix_ns; /* or DIO_NEVER */
    atomic_bool has_met_manifests;
    atomic_bool is_open_ended; /* more than steps and files is selected: only the log and the
                                  ledger can say what else should be there */

    pthread_mutex_t lock; /* over the rest, while threads add to it */
    DIO_ARRAY(struct step) steps;
    item_list items;             /* all but the steps' committed parts */
    dio_numbers logged_versions; /* of the files that were found in the commit log */
};

void inventory_init(struct inventory *inventory, struct dio_catalog *catalog, name_list selection);
void inventory_free(struct inventory *inventory);

/* Finds the steps and the files. Leaves the items and the versions sorted. */
void inventory_find(struct inventory *inventory);

/* The same, with operators' outputs and the faults of the log. Only `with_missing` does it look for
 * what the log has and the directories have not. Exits with a message if this is no destination. */
void inventory_take(struct inventory *inventory, bool with_missing);

/* Any thread may add. */
void inventory_add(struct inventory *inventory, struct item item);

/* Among sorted items. NULL if there is none. */
struct item *inventory_lookup(const struct inventory *inventory, const char *name);

/* Whether `name` is `selected`, or lies beneath it. */
bool is_within(const char *name, const char *selected);

/* Takes the log's index with all that has been appended until now, or exits with a message. */
struct dio_log_index *must_lock_log(struct dio_catalog *catalog);

/* walk.c. Files are added as unchecked, for none is opened. */

void walk_all(struct inventory *inventory);
void walk_name(struct inventory *inventory, const char *name);

/* steps.c */

/* Whether `name`, up to `length`, is SERIES/STEP. The caller frees the series. */
bool parse_step_id(const char *name, size_t length, struct dio_step_id *id);

/* Adds the directory if it is a step. Leaves in `ranks`, the numbers among its entries, those that
 * are no committed parts. */
void add_step(struct inventory *inventory, const char *path, bool has_manifests,
              dio_numbers *ranks);

/* Adds to `missing` the parts among `ranks` that have been committed and are gone. The ranks were
 * found vacant before this call. */
void find_missing_parts(struct dio_catalog *catalog, const struct dio_folder *step,
                        dio_numbers ranks, item_list *missing);

/* missing.c: the files of the commit log that are gone. */
void add_missing(struct inventory *inventory);

/* outputs.c: those of operators, in the place of the unchecked files that they would seem. */
void add_outputs(struct inventory *inventory);

/* intercepted.c */

/* When a program was first intercepted here, or DIO_NEVER. */
uint64_t first_interception_unix_ns(int root);

/* Restates a fault that an intercepted program's own later calls would explain. */
void allow_for_interception(const struct inventory *inventory, struct item *item);

/* The commands. Each returns the exit status. */

int list(struct inventory *inventory);
int verify(struct inventory *inventory);

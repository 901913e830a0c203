/*
 * The destination is a path, and people move, remove and empty what it leads to. Each directory
 * that it has led to is a generation. A file stays in the one that it was begun in, and new work
 * goes to the current one. Any thread may call these.
 */
#pragma once

#include "store/directory.h"
#include "store/store.h"

#include <errno.h>

struct dio_generation {
    uint64_t serial; /* from 1 */
    struct dio_directory directory;

    /* Unless the directory refuses writes. */
    void *observer_state;
    struct dio_janitor *janitor;
    struct dio_steward *steward;
    struct dio_pins *pins;
    struct dio_cursors *cursors;

    struct dio_list in_all;
    atomic_uint users;
};

#define DIO_ERROR_OTHER_FILE_SYSTEM (-ENOMEDIUM)

struct dio_generations;

/* Gives NULL, with a message, if the directory cannot be used. */
struct dio_generations *dio_generations_open(const struct dio_store_config *config);
void dio_generations_close(struct dio_generations *all);

/* The current one, which stays open until it is left. */
struct dio_generation *dio_generation_enter(struct dio_generations *all);
void dio_generation_leave(struct dio_generation *generation);

/* The same, after making current whatever the path leads to now. If that cannot be used it fails
 * with a message, and `*generation` is the last one that could. With `to_write`, a directory that
 * has refused writes is tried again. */
int dio_generation_follow(struct dio_generations *all, bool to_write,
                          struct dio_generation **generation);

/* Closes the earlier ones that nobody uses. This waits for their operators. */
void dio_generations_retire(struct dio_generations *all);

struct dio_store_progress {
    uint64_t writing, reading;
};

/* Never waits for the disk. */
struct dio_store_progress dio_generations_progress(struct dio_generations *all);

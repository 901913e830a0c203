/*
 * The destination, as a server or a receiver runs it: the core's state machine under a lock, tasks
 * on the thread that brings the message, and jobs on a sync thread of the store's own.
 */
#pragma once

#include "core/write_limiter.h"
#include "store/observer.h"

struct dio_store;

struct dio_store_config {
    const char *directory; /* NULL verifies the blocks and discards them */
    const char *on_commit; /* or NULL */
    uint64_t keep_steps;   /* complete steps of each series; 0 keeps all */

    /* Managed writes. Without targets, files lie in `directory` itself. */
    const char *targets[DIO_TARGETS_MAX];
    size_t target_count;
    uint64_t max_writers; /* for each target; 0 is no limit */

    const struct dio_store_observer *observer; /* or NULL */
};

/* For the option --target, with the config as its context. */
int dio_store_add_target(void *config, const char *path);

/* Borrows the texts of `config`. Exits with a message if the directory or the program cannot be
 * used. */
struct dio_store *dio_store_open(const struct dio_store_config *config);

/* Every link must be detached. Finishes the commits that were received, and returns how many
 * streams have failed since dio_store_count_failures. */
uint64_t dio_store_close(struct dio_store *store);
void dio_store_count_failures(struct dio_store *store);

/* Equal for stores that put files in the same place. */
uint64_t dio_store_identity(const struct dio_store *store);

struct dio_store_link {
    /* Called from any thread, with the store locked: it must not block or call back. */
    void (*reply)(struct dio_store_link *link, const struct dio_message *message);

    /* For the observer: goes with each stream that the link opens from now on, whose bytes then
     * stay in the page cache. Set it on the thread that submits. It must outlast the store. */
    const void *tag;

    struct dio_link core;
    struct dio_list claims;
    uint64_t progress, disk_progress_seen, read_progress_seen;
    bool fetching;
};

void dio_store_attach(struct dio_store *store, struct dio_store_link *link);
void dio_store_detach(struct dio_store *store, struct dio_store_link *link);

/* Whether any of the link's streams is unfinished. */
bool dio_store_has_streams(struct dio_store *store, const struct dio_store_link *link);

/* Takes one link's messages, one at a time. `payload` goes with an extent, and is free again on
 * return. After an error the link must be dropped. */
int dio_store_submit(struct dio_store *store, struct dio_store_link *link,
                     const struct dio_message *message, const void *payload);

/* Answers a DIO_FETCH, on the thread that submits the link's messages. The bytes asked for are put
 * in `payload`. The answer's text lasts until this thread's next failure. Detaching a link releases
 * its claims. */
struct dio_message dio_store_fetch(struct dio_store *store, struct dio_store_link *link,
                                   const struct dio_message *request, void *payload);

/* Never waits for the disk, so it tells a hung disk from a dead daemon. */
struct dio_message dio_store_heartbeat(struct dio_store *store, struct dio_store_link *link);

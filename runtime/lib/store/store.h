/*
 * The destination, as a server or a receiver runs it: the core's state machine under a lock, and
 * pools of threads that make the calls. Nothing here but opening, closing and detaching waits for
 * the disk.
 */
#pragma once

#include "core/write_limiter.h"
#include "store/fs.h"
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

    uint64_t await_followers_ns; /* for so long, each series has a cursor before its first step */
};

/* For the option --target, with the config as its context. */
int dio_store_add_target(void *config, const char *path);

/* Borrows the texts of `config`. Gives NULL, with a message, if the directory or the program cannot
 * be used. A destination that cannot be written to is opened for reading. */
struct dio_store *dio_store_open(const struct dio_store_config *config);

/* Every link must be detached. Finishes the commits that were received, and returns how many
 * streams have failed since dio_store_count_failures. */
uint64_t dio_store_close(struct dio_store *store);
void dio_store_count_failures(struct dio_store *store);

/* Equal for stores that put files in the same place. */
uint64_t dio_store_identity(const struct dio_store *store);

/* Blocks that start at a multiple of this in memory can go to the disk without a copy. */
#define DIO_PAYLOAD_ALIGNMENT_BYTES DIO_FS_DIRECT_ALIGNMENT_BYTES

/* An extent's bytes, or room for those that a fetch asks for. */
struct dio_payload {
    uint8_t *bytes;

    /* Gives it back. Called from any thread, maybe with the store locked: it must not block or
     * call back. */
    void (*release)(struct dio_payload *payload);

    bool is_shared;     /* with a client, which could change it between its check and its write */
    bool has_successor; /* another extent is submitted at once, and may be written with this one */

    /* The store's own. */
    struct dio_store_link *link;
    struct dio_write write;
};

/* A link's fetches of one sort. Those that may wait for a run to end have a lane and threads of
 * their own, for that run's last requests must get past them. */
enum {
    DIO_PROMPT_LANE,
    DIO_PATIENT_LANE,
    DIO_FETCH_LANES,
};

struct dio_fetch_lane {
    struct dio_list waiting, running;
    uint32_t running_count;
};

struct dio_store_link {
    /* Called like a payload's `release`. */
    void (*reply)(struct dio_store_link *link, const struct dio_message *message);

    /* For a DIO_FETCHED. Called from any thread, several at once, and may block. `bytes` are those
     * of the fetch's payload, if it had one, which is released afterwards. */
    void (*answer)(struct dio_store_link *link, const struct dio_message *message,
                   const uint8_t *bytes);

    /* For the observer: goes with each stream that the link opens from now on, whose bytes then
     * stay in the page cache. Set it on the thread that submits. It must outlast the store. */
    const void *tag;

    /* The store's own. */
    struct dio_link core;
    struct dio_list claims, parked_fetches;
    struct dio_fetch_lane lanes[DIO_FETCH_LANES];
    uint32_t payloads_held;
    uint64_t progress, disk_progress_seen, read_progress_seen;
};

void dio_store_attach(struct dio_store *store, struct dio_store_link *link);

/* Releases the link's claims, and waits until it has all its payloads back and no callback runs. */
void dio_store_detach(struct dio_store *store, struct dio_store_link *link);

/* Whether any of the link's streams is unfinished. */
bool dio_store_has_streams(struct dio_store *store, const struct dio_store_link *link);

/* Takes one link's messages, fetches among them, one at a time. `payload` goes with an extent and a
 * fetch of bytes, and is NULL otherwise. It is released whatever happens, so the caller bounds the
 * work that waits by bounding its payloads. Fetches are answered in any order. After an error the
 * link must be dropped. */
int dio_store_submit(struct dio_store *store, struct dio_store_link *link,
                     const struct dio_message *message, struct dio_payload *payload);

/* Tells a hung disk from a dead daemon. */
struct dio_message dio_store_heartbeat(struct dio_store *store, struct dio_store_link *link);

/* Shared by store.c (links and their messages), jobs.c, fetches.c and what those call. */
#pragma once

#include "base/background.h"
#include "base/thread_pool.h"
#include "store/generation.h"
#include "store/holds.h"
#include "store/vigils.h"

struct dio_store {
    struct dio_generations *generations;       /* NULL when discarding */
    const struct dio_store_observer *observer; /* or NULL */
    struct dio_hook *hook;                     /* or NULL */
    struct dio_claims *claims;
    struct dio_holds *holds;
    struct dio_vigils *vigils;
    uint32_t open_files_max, fetches_per_link;
    struct dio_thread_pool *workers, *fetchers[DIO_FETCH_LANES];
    struct dio_background housekeeper;
    atomic_uint_fast64_t serial_seen; /* of the newest generation */

    pthread_mutex_t lock;
    pthread_cond_t work_ended; /* for a link that is being detached, and the store's end */
    struct dio_destination *core;
    uint64_t failures;
};

/* store.c. Hold the lock for the first two. */

/* Sends the replies, gives back the payloads and starts the jobs that the core has ready. */
void dio_store_act(struct dio_store *store);
void dio_store_give_back(struct dio_store *store, struct dio_payload *payload);

/* Enters the generation that the path leads to now, or with an error the last that it did. */
int dio_store_follow(struct dio_store *store, bool to_write, struct dio_generation **generation);

/* jobs.c */
void dio_store_admit(struct dio_store *store, struct dio_store_link *link, struct dio_file *file);

void dio_store_run_job(void *store, struct dio_list *in_queue);

/* fetches.c. Hold the lock to queue a fetch, and to drop those that have not begun. */
void dio_store_queue_fetch(struct dio_store *store, struct dio_store_link *link,
                           const struct dio_message *request, struct dio_payload *payload);
void dio_store_drop_fetches(struct dio_store *store, struct dio_store_link *link);
void dio_store_run_fetch(void *store, struct dio_list *in_pool);
dio_waiter_answered dio_store_resume_fetch;

/* Hold the lock. Whether any of the link's fetches is being answered, other than a follower's. */
bool dio_store_link_reads(const struct dio_store_link *link);
bool dio_store_link_has_threads(const struct dio_store_link *link); /* or any at all */

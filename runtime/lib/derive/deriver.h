/* Derived outputs, for a store: it says which streams it commits, and the rest happens elsewhere.
 */
#pragma once

#include "core/destination.h"

#include <pthread.h>

struct dio_services;

/* Borrows `root`, which has its bookkeeping already, and its absolute path. Exits with a message on
 * failure. */
struct dio_services *dio_services_start(int root, const char *directory);

/* Waits for the work in hand. */
void dio_services_finish(struct dio_services *services);

struct dio_kept_chains {
    pthread_mutex_t lock;
    struct dio_kept_chain *first;
};

/* A copy of a chain's text that lasts as long as `chains`, or NULL if no operator of it has work to
 * do here. Any thread may ask. */
const char *dio_chains_keep(struct dio_kept_chains *chains, const char *chain);
void dio_chains_free(struct dio_kept_chains *chains);

/* On the sync thread, without the store's lock, around a DIO_JOB_RENAME: each file that has a
 * chain, in its dio_partial's `operators`, is about to be published; and then it has been, unless
 * it has a `job_error`. The clients hear only after both. */
void dio_services_expect(struct dio_services *services, struct dio_list *files);
void dio_services_post(struct dio_services *services, struct dio_list *files);

/* Whether some daemon's operators have yet to read a step. `root` is the destination. Any thread
 * may ask. */
bool dio_services_need_step(int root, const char *series, uint64_t number);

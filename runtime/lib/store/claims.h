/*
 * Which live client is which rank of which run. A daemon keeps a table of its own, and shows it to
 * the other daemons on the directory as byte-range locks, which die with it. Where the file system
 * has no locks, the table is all there is. Any thread may call these, and waits for another's call
 * on the file system only if that is about the same rank.
 */
#pragma once

#include "core/list.h"

struct dio_claims;

struct dio_claims *dio_claims_create(void);
void dio_claims_destroy(struct dio_claims *claims);

/* Moves the locks to the destination directory `root`, unless they are in one with as high a
 * `serial` already. */
void dio_claims_show_in(struct dio_claims *claims, int root, uint64_t serial);

/* `held` lists one link's claims. A claim lasts while any link holds it. Calls for one client and
 * link come one at a time. Fails with -EEXIST and a message. */
int dio_claims_take(struct dio_claims *claims, struct dio_list *held, uint64_t client, uint64_t run,
                    uint32_t rank);

/* Those of `*client`, or all if that is NULL. */
void dio_claims_release(struct dio_claims *claims, struct dio_list *held, const uint64_t *client);

/*
 * The runs that a daemon's clients belong to, and its holds for them (see store/tenure.h). A hold
 * lasts while a client that has claimed a rank is connected, or one of the run's parts is on its
 * way. Any thread may call these, and only announcing and entering wait for the disk.
 */
#pragma once

#include "store/generation.h"
#include "store/tenure.h"

struct dio_holds;
struct dio_hold;

struct dio_holds *dio_holds_create(void);
void dio_holds_destroy(struct dio_holds *holds);

/* A client is connected through `link`, until it is released: `*client`, or all if that is NULL. */
void dio_holds_note_client(struct dio_holds *holds, const void *link, uint64_t client,
                           uint64_t run);
void dio_holds_release(struct dio_holds *holds, const void *link, const uint64_t *client);
bool dio_holds_has_client(struct dio_holds *holds, const void *link, uint64_t client);

/* For one stream or request. */
struct dio_hold *dio_hold_take(struct dio_holds *holds, uint64_t run);

/* Makes `*hold` NULL, which it may be already. */
void dio_hold_drop(struct dio_hold **hold);

/* Shows it in this generation. Neither this nor entering makes a call unless something is new to
 * the daemon, or its lease has lapsed. */
int dio_hold_announce(struct dio_hold *hold, struct dio_generation *generation);

/* Shows the clients' holds again if the lease has lapsed, for their next part may be an hour away.
 * From one thread. */
void dio_holds_renew(struct dio_holds *holds, struct dio_generation *generation);

/* Shows it, and gives the run's order in the series. Fails as dio_tenure_enter does. */
int dio_hold_enter(struct dio_hold *hold, struct dio_generation *generation, const char *series,
                   struct dio_entrant entrant, uint64_t *order);

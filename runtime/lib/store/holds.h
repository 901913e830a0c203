/*
 * The series that a daemon's clients write, and its holds on them (see store/tenure.h). A hold
 * lasts while a client that has written is connected, or one of its parts is on its way. Any thread
 * may call these, and only entering and confirming wait for the disk.
 */
#pragma once

#include "store/generation.h"
#include "store/tenure.h"

struct dio_holds;
struct dio_hold;

struct dio_holds *dio_holds_create(void);
void dio_holds_destroy(struct dio_holds *holds);

/* A client is connected through `link`, until it is released: `*client`, or all if that is NULL. */
void dio_holds_note_client(struct dio_holds *holds, const void *link, uint64_t client);
void dio_holds_release(struct dio_holds *holds, const void *link, const uint64_t *client);

/* For one stream or request. `*is_connected` tells whether its client is. */
struct dio_hold *dio_hold_take(struct dio_holds *holds, const char *series, size_t series_length,
                               uint64_t run, const void *link, uint64_t client, bool *is_connected);

/* Makes `*hold` NULL, which it may be already. */
void dio_hold_drop(struct dio_hold **hold);

const char *dio_hold_series(const struct dio_hold *hold);

/* Gives the run's order. It makes no call unless this is new to the daemon, or its lease has
 * lapsed. Fails as dio_tenure_enter does. */
int dio_hold_enter(struct dio_hold *hold, struct dio_generation *generation,
                   struct dio_entrant entrant, uint64_t *order);

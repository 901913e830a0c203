/*
 * A daemon's sign of life: a file that it keeps touching. Others take it for dead when they have
 * watched that file stand still for a whole life, by their own clocks, so nothing rests on locks or
 * on clocks that agree. Whatever a daemon holds (a journal, a turn, a run) bears its lease's id.
 *
 * A daemon that was only stopped finds its lease lapsed, and carries on in a new term. Any thread
 * may call these. They return a negative errno, without a message.
 */
#pragma once

#include "core/lease.h"
#include "core/name.h"

#define DIO_LEASES DIO_RESERVED_PREFIX "/leases"

enum {
    DIO_LEASE_ID_DIGITS = 16
};

struct dio_lease;
struct dio_file_status;

/* Makes the lease in the destination `root`, and renews it on a thread of its own. */
int dio_lease_begin(int root, struct dio_lease **lease);
void dio_lease_end(struct dio_lease *lease);

/* Of its file, which has the mode and the group that any new file in .dartio gets. */
int dio_lease_status(const struct dio_lease *lease, struct dio_file_status *status);

/* Never 0. */
uint64_t dio_lease_id(const struct dio_lease *lease);

/* The id that `text` begins with, in hexadecimal, or 0. */
uint64_t dio_lease_id_in(const char *text);

/* Changes whenever others may have taken this daemon for dead. It makes no call. */
uint64_t dio_lease_term(struct dio_lease *lease);

/* Looks at the lease `id` once, and never waits: asking again and again settles the doubt within
 * DIO_LEASE_LIFE_NS. It is DIO_ALIVE if it has given a sign of life after `since_ns`. A daemon on
 * this very mount is judged at once, and so is one whose lease has been removed. */
enum dio_liveness dio_lease_judge(struct dio_lease *lease, uint64_t id, uint64_t since_ns);

/* For a lease that has just been judged dead. It saves every other daemon the wait. */
void dio_lease_remove(struct dio_lease *lease, uint64_t id);

/* A turn is a name that one live daemon holds at a time. Gives -EBUSY if it is another's, or
 * another thread's. A holder that was stopped may not know that it has lost its turn, so whatever
 * is done in one must be safe, if wasteful, when done twice. */
int dio_turn_try(struct dio_lease *lease, int directory, const char *entry);
void dio_turn_end(struct dio_lease *lease, int directory, const char *entry);

/* Gives the id of the holder's lease, or 0 for an entry that is no turn. */
int dio_turn_holder(int directory, const char *entry, uint64_t *id);

/* Frees the turn if its holder is dead. Gives -EBUSY if it is not known to be. */
int dio_turn_vacate(struct dio_lease *lease, int directory, const char *entry);

/*
 * One run at a time writes a series. Each daemon that serves a run shows a *hold*, an empty file
 * that counts for as long as the daemon's lease does. The next run takes its order once the last
 * one's holds have gone. A daemon shows its hold first and then reads the runs, and a newcomer adds
 * its entry and then looks at the holds again, so at least one sees the other.
 *
 * Functions return a negative errno, without a message.
 */
#pragma once

#include "store/directory.h"

struct dio_hold_sign {
    uint64_t run, lease;
    uint64_t nonce;
    bool is_ending; /* its clients have gone, and only their last commits are left */
};

int dio_hold_show(struct dio_directory *directory, struct dio_hold_sign sign);
void dio_hold_mark(struct dio_directory *directory, struct dio_hold_sign *sign, bool is_ending);
void dio_hold_hide(struct dio_directory *directory, struct dio_hold_sign sign);

/* Removes those of dead daemons. */
void dio_holds_sweep(struct dio_directory *directory);

/* Spares thousands of daemons from all doing the same work on a series at once. Trying gives -EBUSY
 * if another has the turn. One that was not got may be ended too. */
struct dio_series_turn {
    int holds;
    char entry[40];
};

int dio_series_turn_try(struct dio_directory *directory, const char *series, const char *purpose,
                        struct dio_series_turn *turn);
void dio_series_turn_end(struct dio_directory *directory, struct dio_series_turn *turn);

struct dio_entrant {
    uint64_t run;
    uint64_t leader; /* the client, if it is rank 0; or 0 */
    uint64_t step;
    enum {
        DIO_ENTER_IF_LAST, /* a stream whose client is not known to live */
        DIO_ENTER_IF_NEW,  /* a live client's stream */
        DIO_ENTER_ANYWAY,  /* a client that is beginning to write the series */
    } standing;
    const atomic_uint *clients; /* of its run, here. A run that has lost them supersedes no other */
    uint64_t former_order; /* if its entry has been removed, for other daemons go on using that */
};

#define DIO_ERROR_RIVAL_RUN (-EBUSY)
#define DIO_ERROR_SUPERSEDED (-ENOLCK)

/* Gives the run's entry, which it makes if need be. Show the hold first. This may wait for the last
 * run to end, or for its daemons' leases to run out. */
int dio_tenure_enter(struct dio_directory *directory, const char *series,
                     struct dio_entrant entrant, struct dio_run *entry);

/* Waits for the last commits of `run`, if it has ended: not once it is seen to live, and only a few
 * seconds for daemons that give no sign. It ends early once `is_needless`. */
void dio_tenure_await_commits(struct dio_directory *directory, const char *series, uint64_t run,
                              bool (*is_needless)(const void *context), const void *context);

/* Whether any daemon that is not known to be dead shows a hold for `run`. It never waits. */
bool dio_tenure_may_be_held(struct dio_directory *directory, uint64_t run);

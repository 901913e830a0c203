/*
 * Following a series while it is written: which step comes next, when to wait, when steps have been
 * missed, and what --keep spares for a follower. The driver says what it finds in place; see
 * docs/reference/following.md.
 *
 * Steps may become complete in any order, and --keep removes them with their records. What tells a
 * step that is on its way from one that has gone, or that never was, is the *lineage* that each
 * part carries from its client, and the *marks* that runs and pruners leave in the series.
 */
#pragma once

#include "core/series.h"

/* The longest that one request waits at the destination, which so never keeps stale ones. */
#define DIO_FOLLOW_SLICE_NS DIO_SECOND_NS

/* A client states its *cursor* this often, and the destination keeps it for this long. */
#define DIO_CURSOR_RENEWAL_NS (2 * DIO_SECOND_NS)
#define DIO_CURSOR_LIFE_NS (16 * DIO_SECOND_NS)

/* The lowest step that a follower has yet to get. DART_BEFORE_FIRST gives 0. */
static inline uint64_t dio_cursor_after(uint64_t step)
{
    return step + 1;
}

/* One look at a series. The driver reads the runs and the holds first, and then shows it the steps
 * from the cursor upwards. */
struct dio_next_search {
    struct dio_runs runs;
    struct dio_marks marks;
    uint64_t cursor;
    enum dio_writers writers;
    bool is_dead;           /* the last run has had no hold for as long as the follower will wait */
    struct dio_step next;   /* the first that is complete or in doubt, and was not abandoned */
    struct dio_step latest; /* if the search wants it: what a restart would get */
};

/* Whether `run` came after the step's, and began at or below it. */
bool dio_run_contests(const struct dio_run *run, const struct dio_step *step);

/* Whether the steps that it contests are abandoned, for all that `evidence` shows. The driver tries
 * the steps from the run's lowest on, up to this many. */
#define DIO_EVIDENCE_STEPS_MAX 64

bool dio_run_has_taken_over(const struct dio_next_search *search, const struct dio_run *run,
                            const struct dio_step *evidence);

/* Whether `next` is known to be the very next. Any other verdict rests on what was absent, which
 * may have arrived or gone during the look: it takes two alike. */
bool dio_next_search_is_sure(const struct dio_next_search *search);
bool dio_next_search_wants_latest(const struct dio_next_search *search);

struct dio_next_verdict {
    enum dio_next outcome;
    uint64_t step; /* that was found, or the highest that was missed */
};

struct dio_next_verdict dio_next_search_verdict(const struct dio_next_search *search);

/* How long to wait before looking for what other daemons may have published. */
uint64_t dio_follow_pause_ns(uint64_t waited_ns, uint64_t look_ns);

/* The least time between looks, however much is published or asked. */
uint64_t dio_follow_rest_ns(uint64_t look_ns);

/* How long a run may be without a hold before a follower takes it for dead. */
uint64_t dio_follow_patience_ns(uint64_t timeout_ns);

enum dio_fate {
    DIO_FATE_KEPT,
    DIO_FATE_EXPIRED,
    DIO_FATE_HELD, /* expired, but a follower has yet to read it */
};

/* Holds the first expired steps from `cursor` on, as many as one follower may. */
void dio_cursor_hold(uint64_t cursor, const struct dio_kept_step *steps, enum dio_fate *fates,
                     size_t count);

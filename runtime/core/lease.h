/*
 * When a daemon that renews a lease on the shared file system counts as dead.
 *
 * A renewal changes the lease's *stamp*, which is only ever compared with an earlier stamp. Watcher
 * and owner each measure time on their own monotonic clock, and the owner is the first to give up:
 * before anybody can call it dead, its term has ended.
 */
#pragma once

#include "core/base.h"

#define DIO_LEASE_RENEWAL_NS (3 * DIO_SECOND_NS)
#define DIO_LEASE_LIFE_NS (16 * DIO_SECOND_NS)

/* Two looks this far apart find a live lease changed. */
#define DIO_LEASE_LOOK_NS (DIO_LEASE_RENEWAL_NS + DIO_SECOND_NS)

enum dio_liveness {
    DIO_UNSURE,
    DIO_ALIVE,
    DIO_DEAD,
};

/* A call on the file system takes effect at some moment between these. */
struct dio_call_time {
    uint64_t began_ns, ended_ns;
};

/* What a watcher knows of another's lease. Zeroed, it has not looked. */
struct dio_watch {
    bool has_looked, has_sign;
    uint64_t stamp;
    struct dio_call_time last_look;
    uint64_t sign_ns;    /* the last renewal that was seen came after this */
    uint64_t counted_ns; /* up to when ... */
    uint64_t still_ns;   /* ... the stamp has stood still for this long */
};

void dio_watch_note(struct dio_watch *watch, struct dio_call_time look, uint64_t stamp);

/* DIO_ALIVE takes a renewal after `since_ns`. */
enum dio_liveness dio_watch_judge(const struct dio_watch *watch, uint64_t since_ns);

/* What an owner knows of its own. */
struct dio_renewals {
    uint64_t renewed_ns; /* when the last renewal that succeeded began */
    uint64_t term;
};

void dio_renewals_note(struct dio_renewals *renewals, struct dio_call_time renewal,
                       bool was_removed);

/* While the lease is lapsed, no two answers are the same. */
uint64_t dio_renewals_term(struct dio_renewals *renewals, uint64_t now_ns);

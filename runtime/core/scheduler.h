/*
 * Who is served next. A server ranks streams twice with the same policy: for an empty buffer to
 * pull into, and for the uplink. A stream takes part with its first request that can be served
 * now, so a scheduler never waits for anyone.
 */
#pragma once

#include "core/heap.h"

enum dio_policy {
    DIO_POLICY_FIFO,        /* the data that has been ready longest */
    DIO_POLICY_ROUND_ROBIN, /* one block of each stream in turn */
    DIO_POLICY_PRIORITY,    /* the same, but small streams overtake large ones */
    DIO_POLICY_COUNT,
};

/* As users spell it: "fifo", "round-robin" or "priority". */
const char *dio_policy_name(enum dio_policy policy);

struct dio_bid {
    uint64_t ready_ns;     /* since when the request's data has been ready */
    uint64_t stream_bytes; /* announced by its stream so far */
    uint32_t length;
    bool is_whole; /* the stream will announce no more */
};

/* A stream's place in one scheduler. Zeroed, it is in none. */
struct dio_candidate {
    struct dio_heap_node by_age, by_size;
    struct dio_bid bid;
    bool entered;
};

struct dio_scheduler {
    enum dio_policy policy;
    uint32_t block_bytes;
    struct dio_heap by_age, by_size;
    uint64_t entries;
    uint64_t overtaken_bytes; /* served ahead of the oldest request since its last turn */
};

void dio_scheduler_init(struct dio_scheduler *scheduler, enum dio_policy policy,
                        uint32_t block_bytes);

/* Enters a candidate, or updates the size of its stream without costing it its place. */
void dio_scheduler_enter(struct dio_scheduler *scheduler, struct dio_candidate *candidate,
                         struct dio_bid bid);
void dio_scheduler_withdraw(struct dio_scheduler *scheduler, struct dio_candidate *candidate);

/* Withdraws and returns the winner, or NULL if there is no candidate. */
struct dio_candidate *dio_scheduler_pick(struct dio_scheduler *scheduler);

static inline bool dio_scheduler_idle(const struct dio_scheduler *scheduler)
{
    return !scheduler->by_age.least;
}

#include "core/scheduler.h"

enum {
    /* Under priority the oldest request gets one byte in eight, so that nothing starves. */
    OVERTAKING_BYTES_PER_OLDEST_BYTE = 7,
    /* A tiny request is charged this fraction of a block: it takes time out of all proportion to
     * its size, and a flood of them must still pay for the oldest request's turn. */
    LEAST_CHARGE_DIVISOR = 64,
    /* Streams closer in size than this are alike, and are served by age. */
    LIKE_SIZE_FACTOR = 2,
};

const char *dio_policy_name(enum dio_policy policy)
{
    switch (policy) {
    case DIO_POLICY_FIFO:
        return "fifo";
    case DIO_POLICY_ROUND_ROBIN:
        return "round-robin";
    default:
        return "priority";
    }
}

void dio_scheduler_init(struct dio_scheduler *scheduler, enum dio_policy policy,
                        uint32_t block_bytes)
{
    *scheduler = (struct dio_scheduler){.policy = policy, .block_bytes = block_bytes};
}

/* Sizes rank in powers of two. An open stream ranks last: it may look small only because its client
 * waits for buffer space, and serving such newcomers first starves those who have waited longest.
 */
static uint64_t size_class(struct dio_bid bid)
{
    return bid.is_whole ? 64 - (uint64_t)__builtin_clzll(bid.stream_bytes | 1) : UINT64_MAX;
}

void dio_scheduler_enter(struct dio_scheduler *scheduler, struct dio_candidate *candidate,
                         struct dio_bid bid)
{
    bool ranks_by_size = scheduler->policy == DIO_POLICY_PRIORITY;
    candidate->bid = bid;
    if (!candidate->entered) {
        /* A served stream enters anew, so ranking by entry alone is round-robin. */
        uint64_t age = scheduler->policy == DIO_POLICY_ROUND_ROBIN ? 0 : bid.ready_ns;
        dio_heap_insert(&scheduler->by_age, &candidate->by_age, age, scheduler->entries++);
    } else if (ranks_by_size && candidate->by_size.key != size_class(bid)) {
        dio_heap_remove(&scheduler->by_size, &candidate->by_size);
    } else {
        return;
    }
    if (ranks_by_size)
        dio_heap_insert(&scheduler->by_size, &candidate->by_size, size_class(bid), bid.ready_ns);
    candidate->entered = true;
}

void dio_scheduler_withdraw(struct dio_scheduler *scheduler, struct dio_candidate *candidate)
{
    if (!candidate->entered)
        return;
    dio_heap_remove(&scheduler->by_age, &candidate->by_age);
    if (scheduler->policy == DIO_POLICY_PRIORITY)
        dio_heap_remove(&scheduler->by_size, &candidate->by_size);
    candidate->entered = false;
}

static uint64_t charge_bytes(const struct dio_scheduler *scheduler,
                             const struct dio_candidate *candidate)
{
    return dio_max(candidate->bid.length, scheduler->block_bytes / LEAST_CHARGE_DIVISOR);
}

static bool overtakes(struct dio_bid small, struct dio_bid oldest)
{
    return small.is_whole && small.stream_bytes <= oldest.stream_bytes / LIKE_SIZE_FACTOR;
}

static struct dio_candidate *smallest_or_oldest(struct dio_scheduler *scheduler,
                                                struct dio_candidate *oldest)
{
    struct dio_candidate *smallest =
        DIO_CONTAINER(scheduler->by_size.least, struct dio_candidate, by_size);
    uint64_t patience_bytes = OVERTAKING_BYTES_PER_OLDEST_BYTE * charge_bytes(scheduler, oldest);
    if (!overtakes(smallest->bid, oldest->bid) || scheduler->overtaken_bytes >= patience_bytes) {
        scheduler->overtaken_bytes = 0;
        return oldest;
    }
    scheduler->overtaken_bytes += charge_bytes(scheduler, smallest);
    return smallest;
}

struct dio_candidate *dio_scheduler_pick(struct dio_scheduler *scheduler)
{
    if (dio_scheduler_idle(scheduler))
        return NULL;
    struct dio_candidate *winner =
        DIO_CONTAINER(scheduler->by_age.least, struct dio_candidate, by_age);
    if (scheduler->policy == DIO_POLICY_PRIORITY)
        winner = smallest_or_oldest(scheduler, winner);
    dio_scheduler_withdraw(scheduler, winner);
    return winner;
}

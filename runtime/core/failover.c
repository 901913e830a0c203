#include "core/failover.h"

/* The first pause lets a group notice the loss too, and choose its new master. */
#define PAUSE_FIRST_NS (50 * DIO_MILLISECOND_NS)
#define PAUSE_BUSY_NS (200 * DIO_MILLISECOND_NS)
#define PAUSE_IDLE_NS (2 * DIO_SECOND_NS)

uint64_t dio_failover_due_ns(const struct dio_failover *failover, bool is_needed)
{
    uint64_t pause_ns = failover->pause_ns;
    if (is_needed || !failover->has_joined)
        pause_ns = dio_min(pause_ns, dio_min(PAUSE_BUSY_NS, failover->timeout_ns / 8));
    return failover->attempted_ns + pause_ns;
}

struct dio_join_target dio_failover_choose(struct dio_failover *failover, size_t address_count,
                                           size_t last)
{
    failover->has_chosen = true;
    failover->tries_suggestion = failover->round_goes_on = failover->has_suggestion;
    if (failover->has_suggestion)
        return (struct dio_join_target){DIO_SUGGESTED_SERVER, true};
    bool skips = failover->avoids_last && last < address_count && address_count > 1;
    size_t count = address_count - skips, index = failover->tried++ % count;
    failover->round_goes_on = failover->tried < count;
    return (struct dio_join_target){index + (skips && index >= last), failover->insists};
}

/* Returns whether the round goes on. */
static bool heard_from_server(struct dio_failover *failover, enum dio_join_result result)
{
    failover->has_joined |= result == DIO_JOINED;
    failover->has_suggestion = result == DIO_JOIN_REDIRECTED;
    failover->insists = result != DIO_JOINED && (failover->insists || failover->tries_suggestion);
    bool goes_on = result != DIO_JOINED && (failover->round_goes_on || failover->has_suggestion);
    if (!goes_on || failover->tries_suggestion)
        failover->tried = 0;
    failover->avoids_last &= goes_on;
    return goes_on;
}

bool dio_failover_tried(struct dio_failover *failover, enum dio_join_result result, uint64_t now_ns)
{
    bool goes_on = failover->has_chosen && heard_from_server(failover, result);
    failover->has_chosen = false;
    failover->attempted_ns = now_ns;
    failover->pause_ns =
        goes_on ? 0 : dio_min(2 * failover->pause_ns + PAUSE_FIRST_NS / 4, PAUSE_IDLE_NS);
    return !failover->has_joined && ((result == DIO_JOIN_REFUSED && !goes_on) ||
                                     now_ns - failover->started_ns >= failover->timeout_ns);
}

void dio_failover_left(struct dio_failover *failover, enum dio_departure why, uint64_t now_ns)
{
    failover->attempted_ns = now_ns;
    failover->avoids_last = why != DIO_LEFT_BY_FAULT;
    failover->has_suggestion = why == DIO_LEFT_FOR_ANOTHER;
    failover->pause_ns = failover->has_suggestion ? 0 : PAUSE_FIRST_NS;
}

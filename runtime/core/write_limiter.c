#include "core/write_limiter.h"

/* In rotation. A file's size is not known yet, and going by load would send everything to a broken
 * target, which is always idle. */
uint32_t dio_write_limiter_choose(struct dio_write_limiter *limiter)
{
    uint32_t target = limiter->next_target % limiter->target_count;
    limiter->next_target = target + 1;
    return target;
}

struct dio_ticket dio_write_limiter_ask(struct dio_write_limiter *limiter, uint32_t target)
{
    return (struct dio_ticket){target, limiter->permits[target].asked++};
}

/* First come, first served, so that writes cannot starve the syncs that acknowledge them. */
bool dio_write_limiter_is_due(const struct dio_write_limiter *limiter, struct dio_ticket ticket)
{
    return ticket.number < limiter->permits[ticket.target].ended + limiter->writers_max;
}

void dio_write_limiter_release(struct dio_write_limiter *limiter, uint32_t target)
{
    limiter->permits[target].ended++;
}

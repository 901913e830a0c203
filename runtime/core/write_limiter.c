#include "core/write_limiter.h"

/* In rotation. A file's size is not known yet, and going by load would send everything to a broken
 * target, which is always idle. */
uint32_t dio_rota_choose(struct dio_rota *rota)
{
    uint32_t target = rota->next_target % rota->target_count;
    rota->next_target = target + 1;
    return target;
}

struct dio_ticket dio_rota_ask(struct dio_rota *rota, uint32_t target)
{
    return (struct dio_ticket){target, rota->turns[target].asked++};
}

/* First come, first served, so that writes cannot starve the syncs that acknowledge them. */
bool dio_rota_is_due(const struct dio_rota *rota, struct dio_ticket ticket)
{
    return ticket.number < rota->turns[ticket.target].ended + rota->writers_max;
}

void dio_rota_end_turn(struct dio_rota *rota, uint32_t target)
{
    rota->turns[target].ended++;
}

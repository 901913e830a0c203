/* An analysis that follows the series through all launches, as docs/reference/following.md has it.
 */
#include "steps.h"

#include "core/follow.h"

#include <inttypes.h>
#include <string.h>

static struct follower {
    bool is_wanted;
    uint64_t after;
    uint64_t busy_until_ns;
    uint64_t held_since_ns; /* when the destination first had its cursor, or DIO_NEVER */
} follower;

static struct application *const self = &world.applications[FOLLOWER];

void follower_reset(bool is_wanted)
{
    follower = (struct follower){is_wanted, one_in(2) ? UINT64_MAX : 0,
                                 one_in(2) ? random_ns(10000) : 0, DIO_NEVER};
}

void follower_crash(void)
{
    application_kill(self);
    follower.held_since_ns = DIO_NEVER;
    follower.busy_until_ns = now_ns + random_ns(3000);
}

void follower_tend(bool has_work)
{
    follower.is_wanted &= has_work;
    if (!follower.is_wanted)
        application_kill(self);
    else if (!self->core && now_ns >= follower.busy_until_ns)
        application_start(self, (struct dio_client_config){.run = random_u64(), .ranks = 1});
}

bool follower_step(void)
{
    struct reader *reader = &self->readers[0];
    if (reader->reading)
        return reader_step(self, reader);
    if (now_ns < follower.busy_until_ns)
        return false;
    reader_start(self, reader,
                 (struct dio_read){DIO_FETCH_NEXT_STEP, SERIES, .at_most = follower.after,
                                   .follow.wait_ns = one_in(8) ? 0 : DIO_NEVER});
    return true;
}

/* A cursor lasts through outages that are shorter than its life. */
static uint64_t held_since_ns(void)
{
    bool may_have_lapsed = world.longest_outage_ns > DIO_CURSOR_LIFE_NS / 2 || world.has_lost_power;
    return may_have_lapsed ? DIO_NEVER : follower.held_since_ns;
}

void follower_hear(const struct reader *reader, const struct launch *last)
{
    const struct dio_fetched *answer = &reader->read.answer;
    if (checker_excuses(reader) || (reader->read.error == -EIO && disk.has_failed_sync))
        return;
    require(!reader->read.error, "the next step: it fails: %s (%s)", reader->reason,
            strerror(-reader->read.error));
    if (answer->next != DIO_NEXT_PENDING)
        trace("follower", "hears outcome %u, step %" PRIu64, answer->next, answer->step);
    if (answer->next == DIO_NEXT_FOUND)
        steps_judge_next(reader);
    else if (answer->next == DIO_NEXT_MISSED)
        steps_judge_miss(reader, held_since_ns());
    else if (answer->next != DIO_NEXT_PENDING)
        steps_judge_ending(reader, last);

    if (answer->next == DIO_NEXT_FOUND || answer->next == DIO_NEXT_MISSED)
        follower.after = answer->step;
    follower.held_since_ns =
        answer->next == DIO_NEXT_FINALIZED ? DIO_NEVER : dio_min(follower.held_since_ns, now_ns);
    if (answer->next > DIO_NEXT_MISSED || one_in(3)) /* it computes */
        follower.busy_until_ns = now_ns + random_ns(one_in(3) ? 6000 : 300);
}

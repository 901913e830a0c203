#include "world.h"

size_t contact_find(const struct staging *staging)
{
    size_t index = 0;
    while (index < world.contact_count && world.contact[index] != staging)
        index++;
    return index;
}

void contact_remove(const struct staging *staging)
{
    size_t index = contact_find(staging);
    world.contact_count -= index < world.contact_count;
    for (; index < world.contact_count; index++)
        world.contact[index] = world.contact[index + 1];
}

/* A server that was killed stays listed until it starts again. */
void contact_add(struct staging *staging)
{
    contact_remove(staging);
    world.contact[world.contact_count++] = staging;
}

bool staging_answers(const struct staging *staging)
{
    return is_awake(&staging->life) && staging->core && !staging->draining;
}

void election_step(struct staging *staging)
{
    struct dio_election *election = &staging->election;
    if (staging->draining || now_ns < election->due_ns)
        return;
    bool had_master = staging->master && !election->is_master;
    if (election->follows) {
        bool takes_report = staging_answers(staging->master) && staging->master->election.is_master;
        dio_election_heard(election, takes_report, now_ns);
    } else if (dio_election_has_candidate(election, contact_find(staging), now_ns)) {
        staging->master = world.contact[election->candidate];
        dio_election_heard(election, staging_answers(staging->master), now_ns);
    }
    tally.successions += had_master && election->is_master;
}

/* A master may not know yet that a member has gone. */
struct staging *group_assign(struct staging *staging)
{
    return staging->election.is_master ? &world.stagings[random_below(world.server_count)]
                                       : staging;
}

void group_conclude(void)
{
    for (size_t i = 0; i < world.contact_count && !world.blackout; i++) {
        const struct staging *staging = world.contact[i];
        require(staging->election.is_master == (i == 0) &&
                    (i == 0 || (staging->election.follows && staging->master == world.contact[0])),
                "one master: the servers disagree about it");
    }
}

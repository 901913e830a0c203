/* fault-driver [COUNT [FIRST_SEED]] */
#include "world.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    uint64_t count = argc > 1 ? strtoull(argv[1], NULL, 10) : 5000;
    uint64_t first_seed = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
    tracing = count == 1;
    for (uint64_t seed = first_seed; seed < first_seed + count; seed++)
        world_run(seed);

    printf("%" PRIu64 " seeds, %" PRIu64 " faults: %" PRIu64 " streams committed, %" PRIu64
           " failed with cause (%" PRIu64 " timed out); %" PRIu64 " takeovers, %" PRIu64
           " commits answered from the log, %" PRIu64 " writers fenced off, %" PRIu64
           " endpoints reopened\n",
           count, tally.faults, tally.committed, tally.failed, tally.timed_out, tally.takeovers,
           tally.replays, tally.fenced, tally.reopens);
    printf("%" PRIu64 " reads, %" PRIu64 " fetches of a replaced file, %" PRIu64
           " damaged pushes; %" PRIu64 " claims kept\n",
           tally.reads, tally.stale_fetches, tally.damaged_pushes, tally.claims);
    printf("%" PRIu64 " redirections, %" PRIu64 " moves to another server, %" PRIu64
           " new masters\n",
           tally.redirects, tally.failovers, tally.successions);
    /* A driver that no longer reaches the hard cases would pass for ever. */
    bool reached_all = tally.timed_out && tally.takeovers && tally.replays && tally.fenced &&
                       tally.reopens && tally.stale_fetches && tally.damaged_pushes &&
                       tally.claims && tally.redirects && tally.failovers && tally.successions;
    return count >= 1000 && !reached_all;
}

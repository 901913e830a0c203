/* fault-driver [COUNT [FIRST_SEED]] */
#include "world.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SEEDS_TO_REACH_ALL = 1000
};

struct figure {
    const uint64_t *count;
    const char *what;
};

/* A driver that no longer reaches these would pass for ever. */
static const struct figure hard_cases[] = {
    {&tally.faults, "faults"},
    {&tally.committed, "streams committed"},
    {&tally.failed, "streams failed with cause"},
    {&tally.timed_out, "streams timed out"},
    {&tally.takeovers, "partial files taken over"},
    {&tally.replays, "commits answered from their records"},
    {&tally.fenced, "writers fenced off"},
    {&tally.reopens, "endpoints reopened"},
    {&tally.reads, "reads"},
    {&tally.stale_fetches, "fetches of a replaced file"},
    {&tally.damaged_pushes, "damaged pushes"},
    {&tally.claims, "claims kept"},
    {&tally.surrogates, "dead clients whose streams a local server went on with"},
    {&tally.versions_outliving, "files that were owed to such clients"},
    {&tally.redirects, "redirections"},
    {&tally.failovers, "moves to another server"},
    {&tally.successions, "new masters"},
    {&tally.compactions, "compactions of the log"},
    {&tally.steps, "steps completed"},
    {&tally.completion_records, "completion records"},
    {&tally.steps_pruned, "steps removed"},
    {&tally.parts_set_aside, "parts given back by a pruner"},
    {&tally.restarts, "ranks restarted"},
    {&tally.restarts_in_flux, "of them while the series was changing"},
    {&tally.runs_gone_back, "of them from a run that had gone back"},
    {&tally.relaunches_delayed, "ranks that waited to join their run"},
    {&tally.rivals_refused, "rival runs refused"},
    {&tally.steps_followed, "steps given to a follower"},
    {&tally.steps_followed_held, "of them past their time under --keep"},
    {&tally.misses, "misses that it was told of"},
    {&tally.runs_seen_to_end, "ends of a run that it was told of"},
    {&tally.runs_seen_to_die, "deaths of a run that it was told of"},
    {&disk_tally.calls, "calls on the file system"},
    {&disk_tally.stalls, "stalled calls"},
    {&disk_tally.stale_handles, "stale handles"},
    {&disk_tally.stale_names, "names from a cache that was out of date"},
    {&disk_tally.stale_attributes, "attributes from a cache that was out of date"},
    {&disk_tally.silly_renames, "open files removed on NFS"},
    {&disk_tally.unseen_locks, "locks that another node did not see"},
    {&disk_tally.reused_inodes, "inode numbers used again"},
    {&disk_tally.failed_syncs, "failed syncs"},
    {&disk_tally.lost_names, "changes of names lost with the power"},
    {&disk_tally.torn_files, "files torn"},
};

/* The checks say why. */
static const struct figure excused_cases[] = {
    {&tally.rivals_admitted, "rival runs admitted"},
    {&tally.runs_lost, "streams of a live run that had lost its place"},
    {&tally.relaunches_refused, "relaunches refused"},
    {&tally.disagreements, "restarts whose ranks disagreed, for a daemon went meanwhile"},
    {&tally.restarts_failed, "restarts that failed, for their step had just gone"},
    {&tally.false_deaths, "runs that a follower took for dead in a long outage"},
    {&tally.scraps_left, "small hidden files left by a crash"},
    {&tally.partials_left, "partial files whose journal was lost"},
};

/* Returns whether none is 0. */
static bool print_figures(const struct figure *figures, size_t count)
{
    bool has_all = true;
    for (size_t i = 0; i < count; i++) {
        printf("%12" PRIu64 " %s\n", *figures[i].count, figures[i].what);
        has_all &= *figures[i].count > 0;
    }
    return has_all;
}

int main(int argc, char **argv)
{
    uint64_t count = argc > 1 ? strtoull(argv[1], NULL, 10) : SEEDS_TO_REACH_ALL;
    uint64_t first_seed = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
    tracing = count == 1;
    for (uint64_t seed = first_seed; seed < first_seed + count; seed++)
        world_run(seed);

    printf("%" PRIu64 " seeds have met:\n", count);
    bool has_reached_all = print_figures(hard_cases, DIO_COUNT(hard_cases));
    puts("and have excused:");
    print_figures(excused_cases, DIO_COUNT(excused_cases));
    if (count < SEEDS_TO_REACH_ALL || has_reached_all)
        return 0;
    puts("the seeds no longer reach all of the hard cases");
    return 1;
}

/* The promises about a series of checkpoints, as docs/reference/restart.md gives them. */
#include "steps.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* One that a rank has closed. */
struct part {
    const struct launch *launch;
    size_t turn;
    uint64_t step, ticket;
    uint32_t rank;
    struct contents contents;
    const struct inode *inode; /* once it has had its name */
    bool is_saved, was_set_aside;
};

/* A step as one launch has written it. */
struct checkpoint {
    const struct launch *launch;
    uint64_t step;
    size_t turn;
    uint64_t complete_until_ns; /* 0 if it never was, and DIO_NEVER while it is */
    uint64_t saved_ns;          /* when the last of its ranks heard that it was saved, or 0 */
    uint64_t closed_ns;         /* of its first part */
    bool is_overwritten;
    bool is_past_end; /* a follower that had not got it was told that its run had finalized */
};

static struct ledger {
    struct part parts[LAUNCHES_MAX * TURNS_MAX * RANKS_MAX];
    struct checkpoint checkpoints[LAUNCHES_MAX * TURNS_MAX];
    size_t part_count, checkpoint_count;
    uint64_t end, changed_ns;
    struct skip {
        const struct launch *given; /* whose step the follower got instead */
        bool is_at_start;
    } skips[STEPS_MAX];
    struct name {
        struct part *part; /* that is there now */
        uint64_t changed_ns;
        bool is_used;
    } names[STEPS_MAX][RANKS_MAX];
} ledger;

#define EACH_PART(part)                                                                            \
    for (struct part *part = ledger.parts; part < ledger.parts + ledger.part_count; part++)
#define EACH_CHECKPOINT(each)                                                                      \
    for (struct checkpoint *each = ledger.checkpoints;                                             \
         each < ledger.checkpoints + ledger.checkpoint_count; each++)

struct part_name part_name(uint64_t step, uint32_t rank)
{
    struct part_name name;
    snprintf(name.text, sizeof name.text, SERIES "/%u/%u", (uint8_t)step, rank);
    return name;
}

void steps_reset(void)
{
    memset(&ledger, 0, sizeof ledger);
}

bool steps_changed_since(uint64_t time_ns)
{
    return ledger.changed_ns >= time_ns;
}

uint64_t steps_end(void)
{
    return ledger.end;
}

static struct checkpoint *checkpoint_of(const struct launch *launch, uint64_t step)
{
    EACH_CHECKPOINT(each)
    {
        if (each->launch == launch && each->step == step)
            return each;
    }
    struct checkpoint *added = &ledger.checkpoints[ledger.checkpoint_count++];
    *added = (struct checkpoint){launch, step, .closed_ns = now_ns};
    return added;
}

/* When it was written, and which step a restart prefers. */

static uint64_t moment_of(const struct launch *launch, size_t turn)
{
    return launch->index * TURNS_MAX + turn;
}

static uint64_t moment_of_part(const struct part *part)
{
    return moment_of(part->launch, part->turn);
}

static uint64_t precedence_of(const struct checkpoint *checkpoint)
{
    return checkpoint->launch->index * STEPS_MAX + checkpoint->step;
}

/* Whether --keep N may remove what was written at `moment`: N steps with higher numbers have been
 * written later, and were complete. */
static bool may_be_pruned(uint64_t step, uint64_t moment)
{
    bool counted[STEPS_MAX] = {0};
    uint64_t successors = 0;
    EACH_CHECKPOINT(each)
    {
        if (each->complete_until_ns && each->step > step && !counted[each->step] &&
            moment_of(each->launch, each->turn) > moment) {
            counted[each->step] = true;
            successors++;
        }
    }
    return world.store_config.keep_steps > 0 && successors >= world.store_config.keep_steps;
}

/* What is on the disk. */

static struct part *identify(uint64_t step, uint32_t rank, bool durably)
{
    struct part_name name = part_name(step, rank);
    const struct inode *inode = disk_find(name.text, durably);
    if (!inode)
        return NULL;
    EACH_PART(part)
    {
        if (part->step == step && part->rank == rank && holds(&inode->cached, &part->contents)) {
            require(holds(&inode->durable, &part->contents),
                    "whole or absent: %s is named before its sync", name.text);
            if (!durably)
                part->inode = inode;
            return part;
        }
    }
    violation("whole or absent: wrong bytes in %s", name.text);
}

static void follow_name(uint64_t step, uint32_t rank)
{
    struct name *name = &ledger.names[step][rank];
    struct part *part = identify(step, rank, false);
    if (part == name->part)
        return;
    if (!part && name->part->inode->status.links > 0)
        name->part->was_set_aside = true;
    tally.parts_set_aside += part && part->was_set_aside;
    name->part = part;
    ledger.changed_ns = name->changed_ns = now_ns;
}

static void follow_checkpoint(struct checkpoint *checkpoint)
{
    uint32_t present = 0;
    size_t turn = 0;
    for (uint32_t rank = 0; rank < checkpoint->launch->ranks; rank++) {
        const struct part *part = ledger.names[checkpoint->step][rank].part;
        if (part && part->launch == checkpoint->launch) {
            present++;
            turn = dio_max(turn, part->turn);
        }
        checkpoint->is_overwritten |= part && part->launch->index > checkpoint->launch->index;
    }
    if (present == checkpoint->launch->ranks) {
        tally.steps += checkpoint->complete_until_ns == 0;
        checkpoint->complete_until_ns = DIO_NEVER;
        checkpoint->turn = dio_max(checkpoint->turn, turn);
    } else if (checkpoint->complete_until_ns == DIO_NEVER) {
        checkpoint->complete_until_ns = now_ns;
        tally.steps_pruned += !checkpoint->is_overwritten;
    }
}

static bool stands_for(const struct part *part, const struct part *saved)
{
    return part && part->step == saved->step && part->rank == saved->rank &&
           moment_of_part(part) >= moment_of_part(saved);
}

/* A pruner may take a new part for the old one of its name. It must then give it back. */
static bool is_on_its_way_back(const struct part *saved)
{
    EACH_PART(part)
    {
        if (stands_for(part, saved) && part->was_set_aside && part->inode->status.links > 0)
            return true;
    }
    return false;
}

static void inspect_saved(const struct part *saved, bool is_final)
{
    const struct part *present = ledger.names[saved->step][saved->rank].part;
    if (may_be_pruned(saved->step, moment_of_part(saved)) ||
        (!is_final && is_on_its_way_back(saved)))
        return;
    struct part_name name = part_name(saved->step, saved->rank);
    require(present, "saved means saved: %s is gone", name.text);
    require(stands_for(present, saved), "saved means saved: an older part has replaced %s",
            name.text);
    require(stands_for(identify(saved->step, saved->rank, true), saved),
            "saved means saved: %s could be lost", name.text);
}

static void inspect_disk(bool is_final)
{
    for (uint64_t step = 0; step < ledger.end; step++) {
        for (uint32_t rank = 0; rank < RANKS_MAX; rank++) {
            if (ledger.names[step][rank].is_used)
                follow_name(step, rank);
        }
    }
    EACH_CHECKPOINT(each)
    follow_checkpoint(each);
    EACH_PART(part)
    {
        if (part->is_saved)
            inspect_saved(part, is_final);
    }
}

void steps_inspect_disk(void)
{
    inspect_disk(false);
}

/* What the ranks do and hear. */

void steps_closed(const struct launch *launch, size_t turn, uint32_t rank, uint64_t ticket,
                  const struct contents *contents)
{
    uint64_t step = launch->steps[turn];
    ledger.parts[ledger.part_count++] = (struct part){launch, turn, step, ticket, rank, *contents};
    ledger.names[step][rank].is_used = true;
    ledger.end = dio_max(ledger.end, step + 1);
    checkpoint_of(launch, step);
}

static void note_saved(struct checkpoint *checkpoint)
{
    uint32_t ranks = 0; /* a bit each */
    EACH_PART(part)
    {
        if (part->is_saved && part->launch == checkpoint->launch && part->step == checkpoint->step)
            ranks |= 1U << part->rank;
    }
    if (!checkpoint->saved_ns && ranks + 1 == 1U << checkpoint->launch->ranks)
        checkpoint->saved_ns = now_ns;
}

void steps_committed(const struct launch *launch, uint32_t rank, uint64_t ticket)
{
    EACH_PART(part)
    {
        if (part->launch != launch || part->rank != rank || part->ticket != ticket)
            continue;
        part->is_saved = true;
        tally.committed++;
        note_saved(checkpoint_of(launch, part->step));
        inspect_saved(part, false);
        return;
    }
    violation("a stream that was not closed whole is called committed");
}

/* A step that --keep may have removed still binds a restart, as long as none of those that took its
 * place has been overwritten or is out of the question. */
static bool binds(const struct checkpoint *checkpoint, const struct launch *asker)
{
    if (!checkpoint->saved_ns || checkpoint->saved_ns > asker->asked_ns ||
        checkpoint->step > asker->at_most || checkpoint->is_overwritten)
        return false;
    if (!may_be_pruned(checkpoint->step, moment_of(checkpoint->launch, 0)))
        return true;
    EACH_CHECKPOINT(each)
    {
        if (each->step > checkpoint->step && (each->is_overwritten || each->step > asker->at_most))
            return false;
    }
    return true;
}

/* The one of those that have been complete since the launch first asked. */
static const struct checkpoint *meant_by(const struct launch *asker,
                                         const struct dio_fetched *answer)
{
    const struct checkpoint *meant = NULL;
    EACH_CHECKPOINT(each)
    {
        if (each->step == answer->step && each->launch->ranks == answer->writers &&
            each->complete_until_ns >= asker->asked_ns &&
            (!meant || precedence_of(each) > precedence_of(meant)))
            meant = each;
    }
    require(meant && meant->step <= asker->at_most,
            "the latest step: step %" PRIu64 " is mixed or incomplete", answer->step);
    return meant;
}

void steps_judge_latest(const struct launch *launch, const struct reader *reader)
{
    const struct dio_read *read = &reader->read;
    require(read->error == 0 || read->error == -ENOENT, "the latest step: it fails: %s (%s)",
            reader->reason, strerror(-read->error));
    const struct checkpoint *meant = read->error ? NULL : meant_by(launch, &read->answer);
    bool has_gone_back = false;
    EACH_CHECKPOINT(each)
    {
        require(!binds(each, launch) || (meant && precedence_of(meant) >= precedence_of(each)),
                "the latest step: step %" PRIu64 " of launch %zu is passed over", each->step,
                each->launch->index);
        has_gone_back |= meant && binds(each, launch) && each->step > meant->step;
    }
    tally.restarts += meant != NULL;
    tally.runs_gone_back += has_gone_back;
    tally.restarts_in_flux += steps_changed_since(launch->asked_ns);
}

const struct launch *steps_judge_read(uint64_t step, uint32_t rank, const struct reader *reader)
{
    const struct name *name = &ledger.names[step][rank];
    int error = reader->read.error;
    require(error == 0 || error == -ENOENT || error == -ERANGE,
            "a read failed that could have been served: %s: %s (%s)", reader->path, reader->reason,
            strerror(-error));
    bool has_changed = name->changed_ns >= reader->started_ns;
    const struct part *found = NULL;
    EACH_PART(part)
    {
        if (part->step == step && part->rank == rank && (has_changed || part == name->part) &&
            read_gave(reader, &part->contents))
            found = part;
    }
    require(found || (error == -ENOENT && (has_changed || !name->part)),
            "one version or none: a read of %s gave what is not there", reader->path);
    tally.reads += error == 0;
    return error ? NULL : found->launch;
}

/* Following. */

static bool goes_upwards(const struct launch *launch)
{
    for (size_t turn = 1; turn < launch->turns; turn++) {
        if (launch->steps[turn] <= launch->steps[turn - 1])
            return false;
    }
    return true;
}

/* Whether no launch up to `last` may have gone back to it or below. */
static bool stands(const struct checkpoint *checkpoint, const struct launch *last)
{
    for (const struct launch *later = checkpoint->launch + 1; later <= last; later++) {
        for (size_t turn = 0; turn < later->turns; turn++) {
            if (later->steps[turn] <= checkpoint->step)
                return false;
        }
    }
    return goes_upwards(checkpoint->launch);
}

/* Whether they were saved may not be known until later. */
static void note_skips(const struct reader *reader, uint64_t end, const struct launch *given)
{
    uint64_t cursor = reader->read.at_most + 1;
    for (uint64_t step = cursor; step < end; step++)
        ledger.skips[step] = (struct skip){given, cursor == 0};
}

/* The first step that a follower gets is the oldest that is left. A pruner's marks are not synced,
 * and they alone tell of the steps of an earlier run. */
static void inspect_skips(const struct launch *last)
{
    EACH_CHECKPOINT(each)
    {
        require(!each->is_past_end || !each->saved_ns || !goes_upwards(each->launch),
                "the next step: a run ends before its step %" PRIu64, each->step);
        const struct skip *skip = &ledger.skips[each->step];
        if (!skip->given || each->launch > skip->given || !each->saved_ns || !stands(each, last))
            continue;
        bool may_be_untold =
            skip->is_at_start || (world.has_lost_power && each->launch != skip->given);
        require(may_be_untold && may_be_pruned(each->step, moment_of(each->launch, 0)),
                "the next step: step %" PRIu64 " of launch %zu is passed over in silence",
                each->step, each->launch->index);
    }
}

void steps_judge_next(const struct reader *reader)
{
    const struct dio_fetched *answer = &reader->read.answer;
    const struct checkpoint *meant = NULL;
    EACH_CHECKPOINT(each)
    {
        if (!meant && each->step == answer->step && each->launch->ranks == answer->writers &&
            each->complete_until_ns >= reader->started_ns)
            meant = each;
    }
    require(meant && meant->step + 1 > reader->read.at_most + 1,
            "the next step: step %" PRIu64 " is mixed, incomplete or too low", answer->step);
    note_skips(reader, meant->step, meant->launch);
    tally.steps_followed++;
    tally.steps_followed_held += may_be_pruned(meant->step, moment_of(meant->launch, meant->turn));
}

/* These steps are tiny and few, so a follower may hold them all. */
void steps_judge_miss(const struct reader *reader, uint64_t held_since_ns)
{
    uint64_t after = reader->read.at_most, step = reader->read.answer.step;
    require(step > after, "the next step: a miss of nothing");
    EACH_CHECKPOINT(each)
    {
        bool is_held = each->step > after && each->step <= step && each->closed_ns > held_since_ns;
        require(!is_held || !each->complete_until_ns || each->is_overwritten ||
                    each->complete_until_ns == DIO_NEVER,
                "the next step: step %" PRIu64 " is not held for its follower", each->step);
    }
    tally.misses++;
}

/* A launch that has not begun to write is not known to the destination. */
void steps_judge_ending(const struct reader *reader, const struct launch *last)
{
    bool is_writing = false;
    EACH_CHECKPOINT(each)
    is_writing |= each->launch == last && each->saved_ns && each->saved_ns < reader->started_ns;
    if (reader->read.answer.next == DIO_NEXT_DIED) {
        bool is_false = is_writing && last->ended_ns == DIO_NEVER;
        require(!is_false || world.longest_outage_ns > world.timeout_ns / 8,
                "the next step: a live run is taken for dead");
        tally.false_deaths += is_false;
        tally.runs_seen_to_die += !is_false;
        return;
    }
    require(!is_writing || last->has_finalized, "the next step: a run ends before it finalizes");
    tally.runs_seen_to_end++;
    if (!is_writing)
        return;
    EACH_CHECKPOINT(each)
    each->is_past_end |= each->launch == last && each->step + 1 > reader->read.at_most + 1;
}

void steps_conclude(const struct launch *last)
{
    inspect_disk(true);
    inspect_skips(last);
    if (world.store_config.keep_steps == 0)
        return;
    for (uint64_t step = 0; step < last->steps[last->turns - world.store_config.keep_steps];
         step++) {
        for (uint32_t rank = 0; rank < RANKS_MAX; rank++)
            require(!ledger.names[step][rank].part, "left for ever: --keep does not remove %s",
                    part_name(step, rank).text);
    }
}

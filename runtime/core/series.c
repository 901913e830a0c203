#include "core/series.h"

#include <string.h>

#define BACKLOG_STEPS 4
#define BACKLOG_BYTES (256 * DIO_MIB)

bool dio_parse_step_number(const char *text, size_t length, uint64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < length; i++) {
        uint64_t digit = (uint64_t)(text[i] - '0');
        if (digit > 9 || *number > (UINT64_MAX - digit) / 10)
            return false;
        *number = *number * 10 + digit;
    }
    return length == 1 || (length > 1 && text[0] != '0');
}

/* Takes "/NUMBER" off the end of the first `*length` bytes of `name`. */
static bool take_number(const char *name, size_t *length, uint64_t *number)
{
    size_t end = *length, start = end;
    while (start > 0 && name[start - 1] != '/')
        start--;
    *length = start - 1;
    return start > 1 && dio_parse_step_number(name + start, end - start, number);
}

bool dio_parse_part_name(const char *name, struct dio_step_name *parsed)
{
    parsed->series_length = strlen(name);
    return take_number(name, &parsed->series_length, &parsed->rank) &&
           take_number(name, &parsed->series_length, &parsed->step);
}

bool dio_parse_step_name(const char *name, const struct dio_writer *writer,
                         struct dio_step_name *parsed)
{
    return writer->writers > 0 && dio_parse_part_name(name, parsed) && parsed->rank == writer->rank;
}

bool dio_is_later(const struct dio_provenance *a, const struct dio_provenance *b)
{
    if (a->stream.client == b->stream.client && !a->writer.is_copy && !b->writer.is_copy)
        return (int64_t)(a->stream.serial - b->stream.serial) > 0;
    return a->writer.run_order > b->writer.run_order;
}

void dio_step_add(struct dio_step *step, const struct dio_provenance *part)
{
    if (step->parts++ == 0) {
        step->first = *part;
        step->lineage = part->writer.lineage;
    }
    step->unix_time_ns = dio_max(step->unix_time_ns, part->unix_time_ns);
    const struct dio_writer *first = &step->first.writer;
    if (part->writer.run != first->run || part->writer.writers != first->writers ||
        part->directory != step->first.directory || part->writer.rank >= first->writers)
        return;
    step->matching++;
    step->size_bytes += part->size_bytes;
    const struct dio_lineage *own = &part->writer.lineage;
    step->lineage.previous_end = dio_min(step->lineage.previous_end, own->previous_end);
    step->lineage.settled_end = dio_min(step->lineage.settled_end, own->settled_end);
}

static bool doubts_rank_0(const struct dio_step *step)
{
    return step->doubts.count > 0 && step->doubts.ranks[0] == 0;
}

static bool has_rank_0(const struct dio_step *step)
{
    return step->parts > 0 && step->first.writer.rank == 0;
}

/* Rank 0's part says how many writers there were. Without it, any number will do. */
void dio_step_add_doubt(struct dio_step *step, uint32_t rank)
{
    if (rank > 0 && !doubts_rank_0(step) &&
        !(has_rank_0(step) && rank < step->first.writer.writers))
        return;
    if (step->doubts.count < DIO_COUNT(step->doubts.ranks))
        step->doubts.ranks[step->doubts.count] = rank;
    step->doubts.count++;
}

/* The matching parts have distinct ranks below `writers`, so counting them is enough. Whatever a
 * larger run left at higher ranks is beside the point. */
bool dio_step_is_complete(const struct dio_step *step)
{
    return step->matching > 0 && step->matching == step->first.writer.writers;
}

bool dio_step_is_in_doubt(const struct dio_step *step)
{
    return doubts_rank_0(step) || (step->doubts.count > 0 && step->matching + step->doubts.count ==
                                                                 step->first.writer.writers);
}

const struct dio_mark *dio_marks_find(struct dio_marks marks, enum dio_mark_kind kind,
                                      uint64_t order)
{
    const struct dio_mark *highest = NULL;
    for (size_t i = 0; i < marks.count; i++) {
        const struct dio_mark *mark = &marks.items[i];
        if (mark->kind == kind && mark->order == order &&
            (!highest || mark->steps_end > highest->steps_end))
            highest = mark;
    }
    return highest;
}

/* The latest step. */

static bool is_candidate(const struct dio_step *step)
{
    return dio_step_is_complete(step) || dio_step_is_in_doubt(step);
}

/* A step that nothing is known of may be any run's. */
static uint64_t order_of(const struct dio_step *step)
{
    return doubts_rank_0(step) ? UINT64_MAX : step->first.writer.run_order;
}

/* Where entries are missing, as in a copy of the steps alone, a later run may have begun anywhere.
 * Steps of order 0 are older than all entries, though. */
bool dio_latest_search_wants(const struct dio_latest_search *search, uint64_t number)
{
    if (!is_candidate(&search->best))
        return true;
    uint64_t order = order_of(&search->best);
    const struct dio_runs *runs = &search->runs;
    if (order == UINT64_MAX)
        return false;
    if (runs->count == 0)
        return order > 0;
    for (size_t i = 0; i < runs->count; i++) {
        if (runs->items[i].order > order && runs->items[i].lowest_step <= number)
            return true;
    }
    return runs->items[0].order > order + 1;
}

/* Below a complete step, an unknown one counts only if a later run is known to have been there. */
void dio_latest_search_add(struct dio_latest_search *search, const struct dio_step *step)
{
    bool is_first = !is_candidate(&search->best);
    if (!is_candidate(step) || (!is_first && doubts_rank_0(step) && search->runs.count == 0))
        return;
    if (is_first || order_of(step) > order_of(&search->best))
        search->best = *step;
}

/* Expiry. */

/* Runs at two sites may have taken the same order, and neither is known to be the later. */
static bool is_same_or_later_run(const struct dio_writer *a, const struct dio_writer *b)
{
    return a->run_order > b->run_order || (a->run_order == b->run_order && a->run == b->run);
}

/* `later` is complete, so its first parts are its ranks in order. Rank 0's order is the run's. Two
 * clients of one order can only be compared through their steps' rank 0. */
static bool follows_part(const struct dio_kept_step *later, const struct dio_step *step,
                         const struct dio_provenance *part)
{
    const struct dio_provenance *leader = &later->step.first;
    uint32_t rank = part->writer.rank;
    if (leader->writer.is_copy || part->writer.is_copy)
        return is_same_or_later_run(&leader->writer, &part->writer);
    if (rank < leader->writer.writers && later->parts[rank].stream.client == part->stream.client)
        return dio_is_later(&later->parts[rank], part);
    if (leader->writer.run_order != part->writer.run_order)
        return dio_is_later(leader, part);
    return has_rank_0(step) && dio_is_later(leader, &step->first);
}

static bool follows(const struct dio_kept_step *later, const struct dio_kept_step *earlier)
{
    for (uint32_t i = 0; i < earlier->step.parts; i++) {
        if (!follows_part(later, &earlier->step, &earlier->parts[i]))
            return false;
    }
    return true;
}

/* A higher number is not enough. A run that has gone back to an old step would lose each new one
 * at once to the higher steps of the run before it. */
bool dio_step_is_expired(const struct dio_kept_step *steps, size_t count, size_t index,
                         uint64_t keep)
{
    uint64_t successors = 0;
    for (size_t i = index + 1; i < count && successors < keep; i++)
        successors += dio_step_is_complete(&steps[i].step) && follows(&steps[i], &steps[index]);
    return keep > 0 && successors == keep;
}

bool dio_is_small_backlog(uint64_t steps, uint64_t size_bytes)
{
    return steps <= BACKLOG_STEPS || size_bytes <= BACKLOG_BYTES;
}

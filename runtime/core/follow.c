#include "core/follow.h"

#define PAUSE_MIN_NS (2 * DIO_MILLISECOND_NS)
#define PAUSE_MAX_NS (250 * DIO_MILLISECOND_NS)

/* An idle client tries to join every 2 s, and then claims its rank again. */
#define PATIENCE_MIN_NS (4 * DIO_SECOND_NS)

enum {
    PAUSES_PER_WAIT = 16, /* a look comes at most a sixteenth of the time waited too late */
    REST_PER_LOOK = 4,    /* and looking in vain takes a fifth of the time at most */
    PATIENCES_PER_TIMEOUT = 4,
};

/* Runs. */

static uint64_t order_of(const struct dio_step *step)
{
    return step->first.writer.run_order;
}

static bool is_last(const struct dio_next_search *search, uint64_t order)
{
    const struct dio_run *last = dio_runs_last(search->runs);
    return last && last->order == order;
}

static bool may_still_commit(const struct dio_next_search *search, uint64_t order)
{
    return is_last(search, order) && !search->is_dead;
}

bool dio_run_contests(const struct dio_run *run, const struct dio_step *step)
{
    return dio_step_is_complete(step) && run->order > order_of(step) &&
           run->lowest_step <= step->number;
}

/* A run that died before it had completed anything leaves the steps of the one before in force. */
bool dio_run_has_taken_over(const struct dio_next_search *search, const struct dio_run *run,
                            const struct dio_step *evidence)
{
    return may_still_commit(search, run->order) ||
           dio_marks_find(search->marks, DIO_MARK_PRUNED, run->order) ||
           (dio_step_is_complete(evidence) && order_of(evidence) == run->order);
}

/* The verdict. */

static bool has_next(const struct dio_next_search *search)
{
    return dio_step_is_complete(&search->next);
}

static bool has_gap(const struct dio_next_search *search)
{
    return search->next.lineage.previous_end > search->cursor;
}

bool dio_next_search_is_sure(const struct dio_next_search *search)
{
    return has_next(search) && search->next.lineage.previous_end > 0 && !has_gap(search);
}

/* Whether a step in the gap may yet become complete. The writers know once they have its results,
 * and say so with the next part that they open. */
static bool is_gap_open(const struct dio_next_search *search)
{
    const struct dio_step *next = &search->next, *latest = &search->latest;
    const struct dio_mark *pruned = dio_marks_find(search->marks, DIO_MARK_PRUNED, order_of(next));
    uint64_t settled_end = dio_max(next->lineage.settled_end, pruned ? pruned->steps_end : 0);
    if (dio_step_is_complete(latest) && order_of(latest) == order_of(next))
        settled_end = dio_max(settled_end, latest->lineage.settled_end);
    return has_gap(search) && settled_end < next->lineage.previous_end &&
           may_still_commit(search, order_of(next));
}

/* Rank 0 marks the end, maybe before the other ranks' last parts have arrived. */
static bool is_past_end(const struct dio_next_search *search, const struct dio_run *run)
{
    const struct dio_mark *end = dio_marks_find(search->marks, DIO_MARK_ENDED, run->order);
    return end && end->steps_end <= search->cursor;
}

bool dio_next_search_wants_latest(const struct dio_next_search *search)
{
    const struct dio_run *last = dio_runs_last(search->runs);
    if (has_next(search))
        return is_gap_open(search);
    return search->writers != DIO_WRITERS_RUNNING && (!last || is_past_end(search, last));
}

/* A run whose entries have gone may have begun anywhere. */
static bool may_have_begun_below(const struct dio_runs *runs, uint64_t order, uint64_t number)
{
    bool is_known = false;
    for (size_t i = 0; i < runs->count; i++) {
        if (runs->items[i].order == order && runs->items[i].lowest_step < number)
            return true;
        is_known |= runs->items[i].order == order;
    }
    return !is_known;
}

/* A run's first step names no predecessor, so what came before it is known only from the marks. One
 * that lies above it says nothing of the steps just below, which then count as missed. */
static uint64_t missed_end(const struct dio_next_search *search)
{
    const struct dio_step *next = &search->next;
    uint64_t end = next->lineage.previous_end;
    for (size_t i = 0; i < search->marks.count && next->lineage.previous_end == 0; i++) {
        const struct dio_mark *mark = &search->marks.items[i];
        if (mark->kind == DIO_MARK_PRUNED &&
            may_have_begun_below(&search->runs, mark->order, next->number))
            end = dio_max(end, dio_min(mark->steps_end, next->number));
    }
    return end;
}

/* The steps that the last run contests are left out while it may still commit. If it completes
 * nothing, they are in force after all. */
static bool has_steps_in_suspense(const struct dio_next_search *search, const struct dio_run *last)
{
    return !search->is_dead && search->latest.number >= search->cursor &&
           dio_run_contests(last, &search->latest);
}

/* Steps without any run were stored by release 0.1.0, or copied here one by one. */
static enum dio_next without_next(const struct dio_next_search *search)
{
    const struct dio_run *last = dio_runs_last(search->runs);
    if (search->writers == DIO_WRITERS_RUNNING)
        return DIO_NEXT_PENDING;
    if (!last && dio_step_is_complete(&search->latest))
        return DIO_NEXT_FINALIZED;
    if (!last)
        return search->writers == DIO_WRITERS_EXITED ? DIO_NEXT_DIED : DIO_NEXT_PENDING;
    if (is_past_end(search, last) && !has_steps_in_suspense(search, last))
        return DIO_NEXT_FINALIZED;
    return search->is_dead ? DIO_NEXT_DIED : DIO_NEXT_PENDING;
}

struct dio_next_verdict dio_next_search_verdict(const struct dio_next_search *search)
{
    if (!has_next(search))
        return (struct dio_next_verdict){without_next(search)};
    if (is_gap_open(search))
        return (struct dio_next_verdict){DIO_NEXT_PENDING};
    uint64_t end = missed_end(search);
    if (search->cursor > 0 && end > search->cursor)
        return (struct dio_next_verdict){DIO_NEXT_MISSED, end - 1};
    return (struct dio_next_verdict){DIO_NEXT_FOUND, search->next.number};
}

/* Time. */

uint64_t dio_follow_pause_ns(uint64_t waited_ns, uint64_t look_ns)
{
    uint64_t pause_ns = dio_min(dio_max(waited_ns / PAUSES_PER_WAIT, PAUSE_MIN_NS), PAUSE_MAX_NS);
    return dio_max(pause_ns, REST_PER_LOOK * look_ns);
}

/* A look that has met a stalled call says nothing of the next. */
uint64_t dio_follow_rest_ns(uint64_t look_ns)
{
    return dio_min(look_ns, PAUSE_MAX_NS);
}

/* The writers lose their hold with their server too, until they have found another. */
uint64_t dio_follow_patience_ns(uint64_t timeout_ns)
{
    return dio_max(timeout_ns / PATIENCES_PER_TIMEOUT, PATIENCE_MIN_NS);
}

/* Holding. The lowest are held, so a follower never loses the step that it is reading to make room
 * for a later one. */
void dio_cursor_hold(uint64_t cursor, const struct dio_kept_step *steps, enum dio_fate *fates,
                     size_t count)
{
    uint64_t held_steps = 0, held_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        if (steps[i].step.number < cursor || fates[i] == DIO_FATE_KEPT)
            continue;
        held_bytes += steps[i].step.size_bytes;
        if (++held_steps > DIO_HELD_STEPS_MAX || !dio_is_small_backlog(held_steps, held_bytes))
            return;
        fates[i] = DIO_FATE_HELD;
    }
}

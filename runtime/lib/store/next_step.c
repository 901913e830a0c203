#include "store/next_step.h"

#include "base/error.h"
#include "core/follow.h"
#include "store/latest.h"
#include "store/runs.h"
#include "store/survey.h"
#include "store/tenure.h"

#include <stdio.h>

enum {
    SEARCHES_MAX = 8
};

struct look {
    struct dio_directory *directory;
    const struct dio_next_question *question;
    struct dio_next_search search;
    bool is_unattended;
    uint64_t proven_order; /* of a run that a listing has shown to have taken over; or 0 */
};

/* The series' listing. The last one is remembered, so that a follower which is catching up does not
 * list a long series once for each of its steps. */

struct listing {
    struct dio_cached cached;
    dio_numbers numbers;
};

struct listing_key {
    char text[DIO_NAME_MAX_BYTES + 3];
};

static struct listing_key key_of(const char *series)
{
    struct listing_key key;
    snprintf(key.text, sizeof key.text, "%s//", series); /* which no other answer's ends in */
    return key;
}

static void destroy(struct dio_cached *item)
{
    struct listing *listing = DIO_CONTAINER(item, struct listing, cached);
    free(listing->numbers.items);
    free(listing);
}

static int list_anew(void *context, struct dio_cached **item)
{
    const struct look *look = context;
    struct listing *listing = dio_must_allocate(sizeof *listing);
    listing->cached = (struct dio_cached){1, 0, destroy};
    int error =
        dio_series_list(&look->directory->catalog, look->question->series, &listing->numbers);
    if (error)
        destroy(&listing->cached);
    else
        *item = &listing->cached;
    return error;
}

static dio_numbers from_cursor(const struct look *look, struct dio_cached *item)
{
    dio_numbers rest =
        item ? DIO_CONTAINER(item, struct listing, cached)->numbers : (dio_numbers){0};
    for (size_t below = rest.count; below > 0;) {
        size_t half = below / 2, skipped = rest.items[half] < look->search.cursor ? half + 1 : 0;
        below = skipped ? below - skipped : half;
        rest = (dio_numbers){rest.items + skipped, rest.count - skipped};
    }
    return rest;
}

/* Showing the core what is there. */

static int begin_search(struct look *look)
{
    const struct dio_next_question *question = look->question;
    struct dio_next_search *search = &look->search;
    free(search->runs.items);
    free(search->marks.items);
    *search = (struct dio_next_search){.cursor = question->cursor, question->writers};
    int error = dio_runs_read_with_marks(&look->directory->catalog, question->series, &search->runs,
                                         &search->marks);
    if (error)
        return dio_fail(error, "cannot read the runs of %s: %s", question->series,
                        dio_strerror(error));
    return 0;
}

static void look_at_holds(struct look *look)
{
    const struct dio_next_question *question = look->question;
    const struct dio_run *last = dio_runs_last(look->search.runs);
    look->is_unattended = last && (question->asks_for_holds || question->presumes_dead) &&
                          !dio_tenure_may_be_held(look->directory, last->run);
    look->search.is_dead = look->is_unattended && question->presumes_dead;
}

static int take_verdict(const struct look *look, uint64_t number, struct dio_step *step)
{
    *step = (struct dio_step){number};
    return dio_survey_verdict(&look->directory->catalog, look->question->series, step);
}

/* For a run whose first step has failed, or was aborted or removed. */
static int seek_evidence(struct look *look, const struct dio_run *run)
{
    dio_numbers listed;
    int error = dio_series_list(&look->directory->catalog, look->question->series, &listed);
    size_t left = DIO_EVIDENCE_STEPS_MAX;
    for (size_t i = 0; i < listed.count && left > 0 && !error; i++) {
        if (listed.items[i] <= run->lowest_step)
            continue;
        left--;
        struct dio_step step;
        error = take_verdict(look, listed.items[i], &step);
        if (!error && dio_run_has_taken_over(&look->search, run, &step)) {
            look->proven_order = run->order;
            break;
        }
    }
    free(listed.items);
    return error;
}

static int judge_run(struct look *look, const struct dio_run *run, bool *has_taken_over)
{
    struct dio_step first;
    int error = take_verdict(look, run->lowest_step, &first);
    *has_taken_over = dio_run_has_taken_over(&look->search, run, &first);
    if (!error && !*has_taken_over && look->proven_order != run->order)
        error = seek_evidence(look, run);
    *has_taken_over |= look->proven_order == run->order;
    return error;
}

/* The highest number cannot be followed, for as `after` it means "before the first". */
static int consider(struct look *look, uint64_t number)
{
    struct dio_next_search *search = &look->search;
    struct dio_step step;
    int error = take_verdict(look, number, &step);
    if (error || number == UINT64_MAX)
        return error;
    for (size_t i = 0; i < search->runs.count; i++) {
        const struct dio_run *run = &search->runs.items[i];
        if (!dio_run_contests(run, &step))
            continue;
        bool has_taken_over;
        error = judge_run(look, run, &has_taken_over);
        if (error || has_taken_over)
            return error;
    }
    search->next = step;
    return 0;
}

static bool has_found(const struct look *look)
{
    return dio_step_is_complete(&look->search.next) || dio_step_is_in_doubt(&look->search.next);
}

static int try_guess(struct look *look)
{
    uint64_t guess_end = look->question->guess_end;
    struct dio_cached *known =
        dio_cache_peek(&look->directory->catalog.answers, key_of(look->question->series).text);
    dio_numbers listed = from_cursor(look, known);
    if (listed.count > 0)
        guess_end = listed.items[0] + 1;
    dio_cached_release(known);
    return guess_end > look->search.cursor ? consider(look, guess_end - 1) : 0;
}

static int walk_up(struct look *look)
{
    struct dio_catalog *catalog = &look->directory->catalog;
    const char *series = look->question->series;
    struct dio_cached *item;
    int error = dio_cache_get(&catalog->answers, key_of(series).text, 0, list_anew, look, &item);
    dio_numbers listed = from_cursor(look, item);
    look->search.next = (struct dio_step){0};
    for (size_t i = 0; i < listed.count && !error && !has_found(look); i++)
        error = consider(look, listed.items[i]);
    dio_cached_release(item);
    dio_cache_trim(&catalog->answers);
    if (!error && dio_next_search_wants_latest(&look->search) &&
        dio_latest_step(catalog, series, UINT64_MAX, &look->search.latest) != 0)
        look->search.latest = (struct dio_step){0};
    return error;
}

static int search_once(struct look *look, bool may_guess)
{
    int error = begin_search(look);
    error = error || !may_guess ? error : try_guess(look);
    if (error || dio_next_search_is_sure(&look->search))
        return error;
    look_at_holds(look);
    return walk_up(look);
}

/* A doubt is told like a step that was found. */
static struct dio_next_verdict verdict_of(const struct look *look)
{
    if (dio_step_is_in_doubt(&look->search.next))
        return (struct dio_next_verdict){DIO_NEXT_FOUND, look->search.next.number};
    return dio_next_search_verdict(&look->search);
}

static int search_until_sure(struct look *look, struct dio_next_verdict *verdict)
{
    struct dio_next_verdict before = {DIO_NEXT_PENDING};
    for (int searches = 0; searches < SEARCHES_MAX; searches++, before = *verdict) {
        int error = search_once(look, searches == 0);
        *verdict = verdict_of(look);
        if (error || dio_next_search_is_sure(&look->search) ||
            verdict->outcome == DIO_NEXT_PENDING ||
            (verdict->outcome == before.outcome && verdict->step == before.step))
            return error;
    }
    *verdict = (struct dio_next_verdict){DIO_NEXT_PENDING};
    return 0;
}

int dio_look_for_next_step(struct dio_directory *directory,
                           const struct dio_next_question *question, struct dio_fetched *answer)
{
    struct look look = {directory, question};
    struct dio_next_verdict verdict;
    int error = search_until_sure(&look, &verdict);
    const struct dio_step *next = &look.search.next;
    if (!error && verdict.outcome == DIO_NEXT_FOUND && dio_step_is_in_doubt(next))
        error = dio_step_fail_in_doubt(question->series, next);
    free(look.search.runs.items);
    free(look.search.marks.items);
    if (!error)
        *answer = (struct dio_fetched){.step = verdict.step,
                                       next->first.writer.writers,
                                       .next = (uint8_t)verdict.outcome,
                                       look.is_unattended};
    return error;
}

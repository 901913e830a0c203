#include "store/latest.h"

#include "base/checksum.h"
#include "base/error.h"
#include "store/runs.h"
#include "store/survey.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    SEARCHES_MAX = 8,
    STEPS_AT_ONCE_MAX = 32,
};

struct answer {
    struct dio_cached cached;
    struct dio_step step;
};

struct question {
    struct dio_catalog *catalog;
    const char *series;
    uint64_t at_most;
};

struct batch {
    const struct question *question;
    struct dio_step steps[STEPS_AT_ONCE_MAX];
};

static int survey_step(void *context, size_t index)
{
    struct batch *batch = context;
    return dio_survey_verdict(batch->question->catalog, batch->question->series,
                              &batch->steps[index]);
}

/* The first complete step nearly always ends it. Past that, steps are surveyed side by side. */
static int walk_down(const struct question *question, const dio_numbers *numbers,
                     struct dio_latest_search *search)
{
    size_t left = numbers->count;
    while (left > 0 && numbers->items[left - 1] > question->at_most)
        left--;
    struct batch *batch = dio_must_allocate(sizeof *batch);
    batch->question = question;
    int error = 0;
    for (size_t count = 1; count > 0 && !error;) {
        size_t width = dio_step_is_complete(&search->best) ? STEPS_AT_ONCE_MAX : 1;
        for (count = 0; count < width && left > 0 &&
                        dio_latest_search_wants(search, numbers->items[left - 1]);)
            batch->steps[count++] = (struct dio_step){numbers->items[--left]};
        error = dio_parallel_for(question->catalog->parallel, count, survey_step, batch);
        for (size_t i = 0; i < count; i++) {
            if (dio_latest_search_wants(search, batch->steps[i].number))
                dio_latest_search_add(search, &batch->steps[i]);
        }
    }
    free(batch);
    return error;
}

/* `*outcome` stands for what was found, and is 0 if that is beyond doubt. */
static int search_once(const struct question *question, struct dio_step *step, uint64_t *outcome)
{
    struct dio_latest_search search = {0};
    dio_numbers numbers;
    int error = dio_series_list(question->catalog, question->series, &numbers);
    if (!error && (error = dio_runs_read(question->catalog, question->series, &search.runs)))
        dio_fail(error, "cannot read the runs of %s: %s", question->series, dio_strerror(error));
    error = error ? error : walk_down(question, &numbers, &search);
    *step = search.best;
    const struct dio_run *last = dio_runs_last(search.runs);
    bool is_sure =
        dio_step_is_complete(step) && (!last || step->first.writer.run_order >= last->order);
    dio_array_add(&numbers, step->number);
    *outcome = is_sure ? 0 : 1 | dio_checksum(numbers.items, numbers.count * sizeof *numbers.items);
    free(search.runs.items);
    free(numbers.items);
    return error;
}

static void destroy(struct dio_cached *item)
{
    free(DIO_CONTAINER(item, struct answer, cached));
}

/* While a search works its way down, a step above it may become complete and --keep remove those
 * below. So it takes two alike to say anything but that the last run has completed this step. */
static int search(void *question, struct dio_cached **item)
{
    struct dio_step step;
    uint64_t outcome = 0, before;
    int error, searches = 0;
    do {
        before = outcome;
        error = search_once(question, &step, &outcome);
    } while (!error && outcome && outcome != before && ++searches < SEARCHES_MAX);
    if (error)
        return error;
    struct answer *answer = dio_must_allocate(sizeof *answer);
    *answer = (struct answer){{1, 0, destroy}, step};
    *item = &answer->cached;
    return 0;
}

int dio_fail_no_step(uint64_t at_most)
{
    if (at_most == UINT64_MAX)
        return dio_fail(-ENOENT, "the series has no complete step");
    return dio_fail(-ENOENT, "the series has no complete step up to %" PRIu64, at_most);
}

int dio_latest_step(struct dio_catalog *catalog, const char *series, uint64_t at_most,
                    struct dio_step *step)
{
    struct dio_cached *item;
    int error = dio_cache_get(&catalog->answers, dio_step_path(series, at_most).text, 0, search,
                              &(struct question){catalog, series, at_most}, &item);
    *step = error ? (struct dio_step){0} : DIO_CONTAINER(item, struct answer, cached)->step;
    dio_cached_release(item);
    dio_cache_trim(&catalog->answers);
    if (error || dio_step_is_complete(step))
        return error;
    return dio_step_is_in_doubt(step) ? dio_step_fail_in_doubt(series, step)
                                      : dio_fail_no_step(at_most);
}

int dio_complete_step(struct dio_catalog *catalog, const char *series, uint64_t number,
                      struct dio_step *step)
{
    *step = (struct dio_step){number};
    int error = dio_survey_verdict(catalog, series, step);
    if (error || dio_step_is_complete(step))
        return error;
    if (dio_step_is_in_doubt(step))
        return dio_step_fail_in_doubt(series, step);
    return dio_fail(
        -ENOENT, "step %" PRIu64 " is absent, or not all of its ranks have committed it", number);
}

struct census {
    struct question question;
    dio_numbers numbers; /* each is replaced by its step's order */
};

/* Another user's secret step cannot expire this user's. */
static int take_order(void *context, size_t index)
{
    struct census *census = context;
    struct dio_step step = {census->numbers.items[index]};
    int error = dio_survey_verdict(census->question.catalog, census->question.series, &step);
    census->numbers.items[index] = step.first.writer.run_order;
    return error == -EACCES ? 0 : error;
}

int dio_highest_order(struct dio_catalog *catalog, const char *series, uint64_t *order)
{
    struct census census = {{catalog, series}};
    int error = dio_series_list(catalog, series, &census.numbers);
    error = error ? error
                  : dio_parallel_for(catalog->parallel, census.numbers.count, take_order, &census);
    *order = 0;
    for (size_t i = 0; i < census.numbers.count && !error; i++)
        *order = dio_max(*order, census.numbers.items[i]);
    free(census.numbers.items);
    return error;
}

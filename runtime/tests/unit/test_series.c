#include "core/series.h"
#include "unit.h"

#include <string.h>

static struct dio_provenance part(uint64_t run, uint32_t rank, uint32_t writers, uint64_t serial)
{
    return (struct dio_provenance){{100 * run + rank, serial},
                                   {run, rank, writers, .run_order = run}};
}

/* One letter for each rank: run 'a' has one writer, 'b' two, and so on. 'C' is another run of
 * three, '.' is a gap, and '?' a file that cannot be identified. */
static struct dio_step survey(const char *ranks)
{
    struct dio_step step = {0};
    for (uint32_t rank = 0; ranks[rank]; rank++) {
        uint32_t run = (uint32_t)ranks[rank];
        struct dio_provenance found = part(run, rank, run % 32, 0);
        if (ranks[rank] == '?')
            dio_step_add_doubt(&step, rank);
        else if (ranks[rank] != '.')
            dio_step_add(&step, &found);
    }
    return step;
}

static void expect_steps(const char *const *cases, bool complete, bool in_doubt)
{
    for (; *cases; cases++) {
        struct dio_step step = survey(*cases);
        assert_int_equal(dio_step_is_complete(&step), complete);
        assert_int_equal(dio_step_is_in_doubt(&step), in_doubt);
    }
}

TEST(a_step_is_complete_with_every_rank_of_one_run)
{
    expect_steps((const char *[]){"a", "ccc", "bbdd", "add.", "ccc.e", "bb?", NULL}, true, false);
    expect_steps(
        (const char *[]){"", "cc", ".cc", "c.c", "ccC", "Ccc", "b.d", "bddd", "cc..e", ".b", NULL},
        false, false);
}

TEST(a_step_is_in_doubt_if_unknown_files_could_complete_it)
{
    expect_steps((const char *[]){"?", "???", "?cc", "?.c", "c?c", "c??", "cc??", "b?dd", NULL},
                 false, true);
    expect_steps((const char *[]){".?", "c?", "c?.", "c?C", "c.??", "cc.?", ".c?", NULL}, false,
                 false);
}

TEST(a_step_has_one_name)
{
    struct dio_step_name name;
    const struct dio_writer thirteenth = {.rank = 12, .writers = 13}, only = {.writers = 1};
    assert_true(dio_parse_step_name("a/7/18446744073709551615/12", &thirteenth, &name));
    assert_true(name.series_length == 3 && name.step == UINT64_MAX);
    static const char *const others[] = {"0",      "5/0",    "s/05/0", "s/5/00",
                                         "s/5/1",  "s/-5/0", "s/5x/0", "s/18446744073709551616/0",
                                         "s/5/0.1"};
    for (size_t i = 0; i < DIO_COUNT(others); i++)
        assert_false(dio_parse_step_name(others[i], &only, &name));
    assert_true(dio_parse_step_name("s/5/0", &only, &name));
    assert_false(dio_parse_step_name("s/5/0", &(struct dio_writer){.writers = 0}, &name));
}

/* Steps of two ranks, in ascending order. Each is "RS RS": for either rank the run, which is also
 * its order, and the stream's serial; or ".." if there is no part. */
struct series {
    struct dio_kept_step steps[8];
    struct dio_provenance parts[8][2];
    size_t count;
};

static void lay_out(struct series *series, const char *const *steps)
{
    *series = (struct series){0};
    for (; steps[series->count]; series->count++) {
        struct dio_kept_step *kept = &series->steps[series->count];
        *kept = (struct dio_kept_step){{series->count}, series->parts[series->count]};
        for (uint32_t rank = 0; rank < 2; rank++) {
            const char *text = steps[series->count] + 3 * rank;
            if (text[0] == '.')
                continue;
            struct dio_provenance *found = &kept->parts[kept->step.parts];
            *found = part((uint64_t)(text[0] - '0'), rank, 2, (uint64_t)(text[1] - '0'));
            dio_step_add(&kept->step, found);
        }
    }
}

#define STEPS(...) ((const char *[]){__VA_ARGS__, NULL})

/* `fates` has an 'x' for each step that goes. */
static void expect_fates(const char *const *steps, uint64_t keep, const char *fates)
{
    struct series series;
    lay_out(&series, steps);
    for (size_t i = 0; i < series.count; i++)
        assert_int_equal(dio_step_is_expired(series.steps, series.count, i, keep), fates[i] == 'x');
}

TEST(only_complete_steps_take_the_place_of_older_ones)
{
    const char *const *steps = STEPS("11 ..", "12 12", "13 13", ".. 14", "15 15", "16 ..");
    expect_fates(steps, 0, "......");
    expect_fates(steps, 1, "xxxx..");
    expect_fates(steps, 2, "xx....");
    expect_fates(steps, 4, "......");
}

TEST(a_run_that_went_back_keeps_its_own_steps_and_spares_the_higher_ones)
{
    expect_fates(STEPS("21 21", "22 22", "23 ..", "19 19"), 1, "x...");
    expect_fates(STEPS("21 21", "22 22", "23 ..", "19 19"), 2, "....");
    expect_fates(STEPS("17 17", "18 18", "19 ..", "13 13"), 1, "x...");
    expect_fates(STEPS("18 18", "19 19", "21 21"), 1, "xx.");
}

TEST(a_step_stays_if_any_rank_has_begun_to_write_it_anew)
{
    expect_fates(STEPS("11 14", "12 12", "13 13"), 1, ".x.");
    expect_fates(STEPS("11 21", "12 12", "13 13"), 1, ".x.");
}

/* Gives the step found, and how many were looked at. */
static uint64_t search(const char *const *steps, struct dio_runs runs, size_t *looks)
{
    struct series series;
    lay_out(&series, steps);
    struct dio_latest_search latest = {runs};
    *looks = 0;
    for (size_t i = series.count; i-- > 0 && dio_latest_search_wants(&latest, i); ++*looks)
        dio_latest_search_add(&latest, &series.steps[i].step);
    return latest.best.number;
}

TEST(a_restart_follows_the_last_run_that_completed_a_step)
{
    struct dio_run entries[] = {{1, 1}, {2, 2, .lowest_step = 2}, {3, 3, .lowest_step = 3}};
    const char *const *gone_back = STEPS("11 11", "12 12", "21 21", "31 14", "15 15");
    size_t looks;
    assert_int_equal(search(gone_back, (struct dio_runs){entries, 3}, &looks), 2);
    assert_int_equal(looks, 3);
    assert_int_equal(search(gone_back, (struct dio_runs){entries + 2, 1}, &looks), 2);
    assert_int_equal(search(gone_back, (struct dio_runs){0}, &looks), 2);
    assert_int_equal(looks, 5);

    const char *const *crashed = STEPS("11 11", "12 12", "21 13", "14 14");
    assert_int_equal(search(crashed, (struct dio_runs){entries, 2}, &looks), 3);
    assert_int_equal(
        search(STEPS("11 11", "12 12", "21 .."), (struct dio_runs){entries, 2}, &looks), 1);
    assert_int_equal(looks, 2);
    assert_int_equal(search(STEPS("01 01", "02 02"), (struct dio_runs){0}, &looks), 1);
    assert_int_equal(looks, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_is_complete_with_every_rank_of_one_run),
        cmocka_unit_test(a_step_is_in_doubt_if_unknown_files_could_complete_it),
        cmocka_unit_test(a_step_has_one_name),
        cmocka_unit_test(only_complete_steps_take_the_place_of_older_ones),
        cmocka_unit_test(a_run_that_went_back_keeps_its_own_steps_and_spares_the_higher_ones),
        cmocka_unit_test(a_step_stays_if_any_rank_has_begun_to_write_it_anew),
        cmocka_unit_test(a_restart_follows_the_last_run_that_completed_a_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

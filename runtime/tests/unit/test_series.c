#include "core/series.h"
#include "unit.h"

#include <string.h>

static struct dio_provenance part(uint64_t run, uint32_t rank, uint32_t writers, uint64_t time_ns)
{
    return (struct dio_provenance){.stream = {100 * run + rank, time_ns},
                                   .commit = {.run = run, .rank = rank, .writers = writers},
                                   .unix_time_ns = time_ns};
}

/* One letter for each rank: run 'a' has one writer, 'b' two, and so on. 'C' is another run of
 * three, '.' is a gap, and '?' a file that cannot be identified. */
static struct dio_step survey(const char *ranks, bool stop_when_decided)
{
    struct dio_step step = {0};
    for (uint32_t rank = 0; ranks[rank]; rank++) {
        if (stop_when_decided && !dio_step_is_undecided(&step, strlen(ranks) - rank))
            break;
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
        for (int early = 0; early < 2; early++) {
            struct dio_step step = survey(*cases, early);
            assert_int_equal(dio_step_is_complete(&step), complete);
            assert_int_equal(dio_step_is_in_doubt(&step), in_doubt);
        }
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
    const struct dio_commit thirteenth = {.rank = 12, .writers = 13}, only = {.writers = 1};
    assert_true(dio_parse_step_name("a/7/18446744073709551615/12", &thirteenth, &name));
    assert_true(name.series_length == 3 && name.step == UINT64_MAX);
    static const char *const others[] = {"0",      "5/0",    "s/05/0", "s/5/00",
                                         "s/5/1",  "s/-5/0", "s/5x/0", "s/18446744073709551616/0",
                                         "s/5/0.1"};
    for (size_t i = 0; i < DIO_COUNT(others); i++)
        assert_false(dio_parse_step_name(others[i], &only, &name));
    assert_true(dio_parse_step_name("s/5/0", &only, &name));
    assert_false(dio_parse_step_name("s/5/0", &(struct dio_commit){.writers = 0}, &name));
}

/* Of a run of two. */
static struct dio_step step_of(uint64_t run, uint64_t time_ns, uint32_t parts)
{
    struct dio_step step = {0};
    for (uint32_t rank = 0; rank < parts; rank++) {
        struct dio_provenance found = part(run, rank, 2, time_ns);
        dio_step_add(&step, &found);
    }
    return step;
}

/* `fates` has an 'x' for each step that goes. */
static void expect_fates(const struct dio_step *steps, uint64_t keep, const char *fates)
{
    for (size_t i = 0; fates[i]; i++)
        assert_int_equal(dio_step_is_expired(steps, strlen(fates), i, keep), fates[i] == 'x');
}

TEST(only_complete_steps_take_the_place_of_older_ones)
{
    const struct dio_step steps[] = {step_of(1, 1, 1), step_of(1, 2, 2), step_of(1, 3, 2),
                                     step_of(1, 4, 1), step_of(1, 5, 2), step_of(1, 6, 1)};
    expect_fates(steps, 0, "......");
    expect_fates(steps, 1, "xxxx..");
    expect_fates(steps, 2, "xx....");
    expect_fates(steps, 4, "......");
}

TEST(a_run_that_went_back_keeps_its_own_steps_and_spares_the_higher_ones)
{
    for (uint64_t second_run = 1; second_run <= 2; second_run++) {
        const struct dio_step steps[] = {step_of(second_run, 7, 2), step_of(second_run, 8, 2),
                                         step_of(second_run, 9, 1), step_of(1, 3, 2)};
        expect_fates(steps, 1, "x...");
        expect_fates(steps, 2, "....");
    }
}

TEST(a_step_that_was_overtaken_by_its_successor_expires_too)
{
    struct dio_step steps[] = {step_of(1, 1, 2), step_of(1, 2, 2)};
    steps[0].unix_time_ns = 3;
    expect_fates(steps, 1, "x.");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_is_complete_with_every_rank_of_one_run),
        cmocka_unit_test(a_step_is_in_doubt_if_unknown_files_could_complete_it),
        cmocka_unit_test(a_step_has_one_name),
        cmocka_unit_test(only_complete_steps_take_the_place_of_older_ones),
        cmocka_unit_test(a_run_that_went_back_keeps_its_own_steps_and_spares_the_higher_ones),
        cmocka_unit_test(a_step_that_was_overtaken_by_its_successor_expires_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

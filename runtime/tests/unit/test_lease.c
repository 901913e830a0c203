/* The judgement of a lease, with times given by hand. */
#include "core/lease.h"
#include "unit.h"

#define S DIO_SECOND_NS

static enum dio_liveness look(struct dio_watch *watch, uint64_t at_s, uint64_t stamp)
{
    dio_watch_note(watch, (struct dio_call_time){at_s * S, at_s * S}, stamp);
    return dio_watch_judge(watch, 0);
}

TEST(a_stamp_that_stands_still_for_a_life_is_dead_until_it_moves_either_way)
{
    struct dio_watch watch = {0};
    for (uint64_t at_s = 100; at_s < 116; at_s++)
        assert_int_equal(look(&watch, at_s, 50), DIO_UNSURE);
    assert_int_equal(look(&watch, 116, 50), DIO_DEAD);
    assert_int_equal(look(&watch, 117, 49), DIO_ALIVE);
}

TEST(a_sign_of_life_dates_from_the_look_before_it)
{
    struct dio_watch watch = {0};
    look(&watch, 100, 1);
    look(&watch, 105, 1);
    look(&watch, 110, 2);
    assert_int_equal(dio_watch_judge(&watch, 105 * S), DIO_ALIVE);
    assert_int_equal(dio_watch_judge(&watch, 106 * S), DIO_UNSURE);
}

TEST(a_watcher_that_stood_still_leaves_the_owner_time_to_renew)
{
    struct dio_watch watch = {0};
    look(&watch, 100, 1);
    look(&watch, 103, 1);
    assert_int_equal(look(&watch, 5000, 1), DIO_UNSURE);
    assert_int_equal(look(&watch, 5004, 1), DIO_UNSURE);
    assert_int_equal(look(&watch, 9000, 1), DIO_DEAD);
}

TEST(a_slow_look_neither_ages_a_lease_nor_revives_one)
{
    struct dio_watch watch = {0};
    dio_watch_note(&watch, (struct dio_call_time){10 * S, 100 * S}, 2);
    dio_watch_note(&watch, (struct dio_call_time){5 * S, 101 * S}, 1);
    for (uint64_t at_s = 101; at_s < 116; at_s++)
        assert_int_equal(look(&watch, at_s, 2), DIO_UNSURE);
    assert_int_equal(look(&watch, 116, 2), DIO_DEAD);
}

TEST(a_term_ends_with_a_gap_or_a_removal_and_with_nothing_else)
{
    struct dio_renewals renewals = {100 * S};
    dio_renewals_note(&renewals, (struct dio_call_time){110 * S, 111 * S}, false);
    assert_int_equal(dio_renewals_term(&renewals, 120 * S), 0);
    dio_renewals_note(&renewals, (struct dio_call_time){113 * S, 126 * S}, false);
    assert_int_equal(dio_renewals_term(&renewals, 126 * S), 1);
    dio_renewals_note(&renewals, (struct dio_call_time){126 * S, 126 * S}, true);
    assert_int_equal(dio_renewals_term(&renewals, 127 * S), 2);
}

static struct dio_call_time next_call(uint64_t *seed, uint64_t after_ns)
{
    uint64_t began_ns = after_ns + random_below(seed, 20000) * DIO_MILLISECOND_NS;
    return (struct dio_call_time){began_ns,
                                  began_ns + random_below(seed, 4000) * DIO_MILLISECOND_NS};
}

/* Stamps are whole seconds, and renewals are late and slow at random. */
TEST(nobody_is_called_dead_within_a_term)
{
    uint64_t seed = 1, verdicts = 0, stamp = 0, term_at_renewal = 0;
    struct dio_renewals renewals = {0};
    struct dio_watch watch = {0};
    struct dio_call_time renewal = next_call(&seed, 0);
    for (uint64_t now_ns = 0; now_ns < 100000 * S; now_ns += random_below(&seed, S)) {
        for (; renewal.ended_ns <= now_ns; renewal = next_call(&seed, renewal.ended_ns)) {
            stamp = (random_below(&seed, 2) ? renewal.began_ns : renewal.ended_ns) / S;
            dio_renewals_note(&renewals, renewal, false);
            term_at_renewal = renewals.term;
        }
        dio_watch_note(&watch, (struct dio_call_time){now_ns, now_ns}, stamp);
        if (dio_watch_judge(&watch, 0) == DIO_DEAD) {
            assert_int_not_equal(dio_renewals_term(&renewals, now_ns), term_at_renewal);
            term_at_renewal = renewals.term;
            verdicts++;
        }
    }
    assert_true(verdicts > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stamp_that_stands_still_for_a_life_is_dead_until_it_moves_either_way),
        cmocka_unit_test(a_sign_of_life_dates_from_the_look_before_it),
        cmocka_unit_test(a_watcher_that_stood_still_leaves_the_owner_time_to_renew),
        cmocka_unit_test(a_slow_look_neither_ages_a_lease_nor_revives_one),
        cmocka_unit_test(a_term_ends_with_a_gap_or_a_removal_and_with_nothing_else),
        cmocka_unit_test(nobody_is_called_dead_within_a_term),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

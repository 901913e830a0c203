#include "core/election.h"
#include "core/failover.h"
#include "core/group.h"
#include "unit.h"

static struct dio_group group;
static struct dio_member members[3];

static void form_group(uint32_t capacity)
{
    dio_group_init(&group);
    for (size_t i = 0; i < DIO_COUNT(members); i++)
        dio_group_add(&group, &members[i], &(struct dio_report){.capacity = capacity}, 0);
}

static void hear(size_t index, uint32_t busy_clients, uint32_t backlog, uint64_t now_s)
{
    struct dio_report report = {
        .clients = 8, .capacity = 100, .busy_clients = busy_clients, .backlog = backlog};
    dio_group_hear(&members[index], &report, now_s * DIO_SECOND_NS);
}

TEST(a_crowd_is_spread_evenly_however_late_the_reports_are)
{
    form_group(1000);
    uint32_t assigned[3] = {0}, arrived[3] = {0};
    uint64_t seed = 1;
    for (int client = 0; client < 300; client++) {
        assigned[dio_group_assign(&group, 0) - members]++;
        size_t reporter = random_below(&seed, 3);
        arrived[reporter] +=
            (uint32_t)random_below(&seed, assigned[reporter] - arrived[reporter] + 1);
        struct dio_report report = {
            .clients = arrived[reporter], .capacity = 1000, .arrivals = arrived[reporter]};
        dio_group_hear(&members[reporter], &report, 0);
    }
    assert_memory_equal(assigned, ((uint32_t[]){100, 100, 100}), sizeof assigned);
}

TEST(full_and_silent_members_get_no_clients)
{
    form_group(1);
    const uint64_t later_ns = 10 * DIO_SECOND_NS;
    dio_group_hear(&members[1], &members[1].report, later_ns);
    assert_ptr_equal(dio_group_assign(&group, later_ns), &members[1]);
    assert_null(dio_group_assign(&group, later_ns));
}

static uint32_t advice_after(const uint32_t *backlogs, size_t seconds, uint32_t others_backlog)
{
    form_group(100);
    struct dio_member *target = NULL;
    uint32_t moved = 0;
    for (size_t now_s = 0; now_s < seconds; now_s++) {
        hear(0, 8, backlogs[now_s], now_s);
        hear(1, 1, 5, now_s);
        hear(2, 0, others_backlog, now_s);
        moved += dio_group_advise(&group, &members[0], &target, now_s * DIO_SECOND_NS);
    }
    assert_true(moved == 0 || target == &members[2]);
    return moved;
}

TEST(clients_move_only_off_a_lasting_overload_and_only_to_an_idle_server)
{
    assert_int_equal(advice_after((uint32_t[]){9, 9, 9, 9}, 4, 0), 4);
    assert_int_equal(advice_after((uint32_t[]){9, 9, 0, 9, 9}, 5, 0), 0);
    assert_int_equal(advice_after((uint32_t[]){9, 9, 9, 9}, 4, 1), 0);
}

TEST(a_search_for_the_master_skips_nobody_when_an_earlier_server_leaves)
{
    struct dio_election election = {0};
    assert_true(dio_election_has_candidate(&election, 2, 0));
    dio_election_heard(&election, false, 0);
    assert_true(dio_election_has_candidate(&election, 1, 0));
    assert_int_equal(election.candidate, 0);
    dio_election_heard(&election, false, 0);
    assert_false(dio_election_has_candidate(&election, 1, 0));
    assert_true(election.is_master);
}

TEST(a_client_remembers_whom_to_try_when_the_contact_file_is_missing_for_a_moment)
{
    struct dio_failover redirected = {.has_joined = true}, deserted = redirected;
    dio_failover_left(&redirected, DIO_LEFT_FOR_ANOTHER, 0);
    dio_failover_left(&deserted, DIO_LEFT_BY_CHOICE, 0);
    assert_false(dio_failover_tried(&redirected, DIO_JOIN_FAILED, 0));
    assert_false(dio_failover_tried(&deserted, DIO_JOIN_FAILED, 0));
    assert_int_equal(dio_failover_choose(&redirected, 2, 0).index, DIO_SUGGESTED_SERVER);
    assert_int_equal(dio_failover_choose(&deserted, 2, 0).index, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crowd_is_spread_evenly_however_late_the_reports_are),
        cmocka_unit_test(full_and_silent_members_get_no_clients),
        cmocka_unit_test(clients_move_only_off_a_lasting_overload_and_only_to_an_idle_server),
        cmocka_unit_test(a_search_for_the_master_skips_nobody_when_an_earlier_server_leaves),
        cmocka_unit_test(
            a_client_remembers_whom_to_try_when_the_contact_file_is_missing_for_a_moment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

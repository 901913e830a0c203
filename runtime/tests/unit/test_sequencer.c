/* The order of an intercepted job's changes. One caller has one number, and lives on the node of
 * that number's parity. */
#include "core/interval_tree.h"
#include "core/sequencer.h"
#include "unit.h"

#include <errno.h>
#include <string.h>

#define BULK DIO_BULK_MIN_BYTES

enum {
    NODES = 2,
    CALLERS = 8,
};

struct job {
    struct dio_sequencer *sequencer;
    struct dio_sequencer_node *nodes[NODES];
    enum dio_cache_mode modes[NODES];
    bool is_deaf[NODES];
    uint64_t now_ns;
    struct {
        bool is_answered;
        struct dio_cache_answer answer;
        struct dio_cache_message landing; /* its count is 0 if there is none */
    } callers[CALLERS];
};

static void tell(struct job *job, uint64_t node, struct dio_cache_message message)
{
    assert_int_equal(dio_sequencer_receive(job->sequencer, job->nodes[node], &message), 0);
}

static void pump(struct job *job)
{
    struct dio_cache_message message;
    for (void *user; dio_sequencer_next(job->sequencer, &user, &message, job->now_ns);) {
        uint64_t node = (uint64_t)((enum dio_cache_mode *)user - job->modes);
        if (message.topic == DIO_CACHE_LAND) {
            assert_int_equal(job->callers[message.caller].landing.count, 0);
            job->callers[message.caller].landing = message;
        } else if (message.topic == DIO_CACHE_ANSWER) {
            job->callers[message.caller].is_answered = true;
            job->callers[message.caller].answer = message.answer;
        } else if ((job->modes[node] = message.mode) == DIO_CACHE_BUSY && !job->is_deaf[node]) {
            tell(job, node, (struct dio_cache_message){DIO_CACHE_BUSY_SHOWN});
        }
    }
}

static void start(struct job *job, uint64_t linger_ns)
{
    *job = (struct job){dio_sequencer_create(linger_ns)};
    for (int node = 0; node < NODES; node++)
        job->nodes[node] = dio_sequencer_add_node(job->sequencer, &job->modes[node]);
    pump(job);
}

static struct dio_cache_answer ask(struct job *job, uint64_t caller,
                                   struct dio_cache_request request)
{
    job->callers[caller].is_answered = false;
    tell(job, caller % NODES,
         (struct dio_cache_message){DIO_CACHE_REQUEST, .caller = caller, .request = request});
    pump(job);
    return job->callers[caller].answer;
}

static struct dio_cache_request on(enum dio_request_kind kind, uint64_t file, uint64_t offset,
                                   uint64_t size_bytes)
{
    return (struct dio_cache_request){(uint8_t)kind, .file.low = file, .offset = offset,
                                      .size_bytes = size_bytes, .time_ns = 1};
}

static void land(struct job *job, uint64_t caller, uint16_t error)
{
    assert_int_not_equal(job->callers[caller].landing.count, 0);
    job->callers[caller].landing.count = 0;
    tell(job, caller % NODES,
         (struct dio_cache_message){DIO_CACHE_LANDED, .caller = caller, .error = error});
    pump(job);
}

/* How many changes each caller is landing, as digits. */
static void expect_landing(const struct job *job, const char *expected)
{
    char found[CALLERS + 1] = "";
    for (size_t caller = 0; caller < strlen(expected); caller++)
        found[caller] = (char)('0' + job->callers[caller].landing.count);
    assert_string_equal(found, expected);
}

TEST(bulk_lands_side_by_side_and_a_marker_parts_it)
{
    struct job job;
    start(&job, 0);
    ask(&job, 0, on(DIO_WRITE, 1, 0, BULK));
    ask(&job, 1, on(DIO_WRITE, 1, BULK, BULK));
    ask(&job, 2, on(DIO_WRITE, 2, 0, 64));
    ask(&job, 3, on(DIO_WRITE, 3, 0, BULK));
    expect_landing(&job, "1100");
    land(&job, 1, 0);
    expect_landing(&job, "1000");
    land(&job, 0, 0);
    expect_landing(&job, "0010");
    land(&job, 2, 0);
    expect_landing(&job, "0001");
    land(&job, 3, 0);
    assert_int_equal(job.modes[0], DIO_CACHE_IDLE);
    dio_sequencer_destroy(job.sequencer);
}

TEST(ranks_that_began_to_open_together_land_together)
{
    struct job job;
    start(&job, 0);
    ask(&job, 4, on(DIO_WRITE, 9, 0, 64));
    uint64_t begun_before =
        ask(&job, 0, (struct dio_cache_request){DIO_LOOK_UP}).changes_so_far + 1;
    for (uint64_t rank = 0; rank < 4; rank++) {
        struct dio_cache_request truncation = on(DIO_TRUNCATE, rank + 1, 0, 0);
        truncation.begun_before = begun_before;
        ask(&job, rank, truncation);
        for (uint64_t piece = 0; piece < 3; piece++)
            ask(&job, rank, on(DIO_WRITE, rank + 1, piece * BULK, BULK));
    }
    expect_landing(&job, "00001");
    land(&job, 4, 0);
    expect_landing(&job, "11110");
    for (uint64_t rank = 0; rank < 4; rank++)
        land(&job, rank, 0);
    expect_landing(&job, "33330");
    dio_sequencer_destroy(job.sequencer);
}

TEST(no_change_is_taken_until_every_node_shows_that_the_cache_is_busy)
{
    struct job job;
    start(&job, 100);
    job.is_deaf[1] = true;
    ask(&job, 0, on(DIO_WRITE, 1, 0, 1));
    assert_false(job.callers[0].is_answered);
    expect_landing(&job, "0");
    tell(&job, 1, (struct dio_cache_message){DIO_CACHE_BUSY_SHOWN});
    pump(&job);
    assert_true(job.callers[0].is_answered);
    land(&job, 0, 0);
    assert_int_equal(job.modes[1], DIO_CACHE_BUSY);
    job.now_ns = dio_sequencer_deadline_ns(job.sequencer);
    assert_int_equal(job.now_ns, 100);
    pump(&job);
    assert_int_equal(job.modes[1], DIO_CACHE_IDLE);
    dio_sequencer_destroy(job.sequencer);
}

TEST(after_a_failure_later_changes_are_dropped_and_new_ones_refused)
{
    struct job job;
    start(&job, 0);
    ask(&job, 0, on(DIO_WRITE, 1, 0, BULK));
    ask(&job, 0, on(DIO_WRITE, 4, 0, BULK));
    ask(&job, 1, on(DIO_WRITE, 2, 0, BULK));
    ask(&job, 2, on(DIO_WRITE, 3, 0, 1));
    land(&job, 1, ENOSPC);
    land(&job, 0, 0);
    assert_int_equal(job.callers[0].landing.error, 0); /* it came before the failure */
    land(&job, 0, 0);
    assert_int_equal(job.callers[2].landing.error, ENOSPC);
    land(&job, 2, ENOSPC);

    struct dio_cache_answer answer = ask(&job, 3, on(DIO_WRITE, 1, 0, 1));
    assert_true(answer.outcome != DIO_DONE && answer.error == ENOSPC && !answer.view.is_damaged);
    assert_true(ask(&job, 3, on(DIO_MEASURE, 2, 0, 0)).view.is_damaged);
    assert_int_equal(job.modes[0], DIO_CACHE_BUSY);
    tell(&job, 0, (struct dio_cache_message){DIO_CACHE_DRAIN});
    pump(&job);
    assert_int_equal(job.modes[1], DIO_CACHE_FAILED);
    dio_sequencer_destroy(job.sequencer);
}

TEST(a_lost_node_fails_a_busy_job_and_closes_an_idle_one)
{
    for (uint64_t writer = 0; writer < NODES; writer++) {
        struct job job;
        start(&job, 0);
        ask(&job, writer, on(DIO_WRITE, 1, 0, BULK));
        ask(&job, 2, on(DIO_WRITE, 2, 0, 1));
        dio_sequencer_node_lost(job.sequencer, job.nodes[1]);
        pump(&job);
        if (writer == 0)
            land(&job, 0, 0);
        assert_int_equal(job.callers[2].landing.error, writer ? EIO : 0);
        land(&job, 2, job.callers[2].landing.error);
        assert_int_equal(job.modes[0], DIO_CACHE_FAILED);
        dio_sequencer_destroy(job.sequencer);
    }
    struct job idle;
    start(&idle, 0);
    dio_sequencer_node_lost(idle.sequencer, idle.nodes[1]);
    pump(&idle);
    assert_int_equal(idle.modes[0], DIO_CACHE_CLOSED);
    dio_sequencer_destroy(idle.sequencer);
}

TEST(an_append_that_lands_while_another_measures_is_counted)
{
    struct job job;
    start(&job, 0);
    struct dio_cache_request append = on(DIO_APPEND, 1, 100, 10);
    for (uint64_t caller = 0; caller < 2; caller++)
        assert_int_equal(ask(&job, caller, append).outcome, DIO_NEEDS_REAL_SIZE);
    append.has_real_size = true;
    assert_int_equal(ask(&job, 0, append).offset, 100);
    land(&job, 0, 0);
    assert_int_equal(ask(&job, 1, append).offset, 110);
    dio_sequencer_destroy(job.sequencer);
}

TEST(a_new_file_in_a_removed_ones_inode_is_not_removed)
{
    struct job job;
    start(&job, 0);
    ask(&job, 0, (struct dio_cache_request){DIO_UNLINK, .name = {1, 1}, .removed.low = 7});
    assert_true(ask(&job, 2, on(DIO_MEASURE, 7, 0, 0)).view.is_removed);
    ask(&job, 2, (struct dio_cache_request){DIO_CREATE, .file.low = 7, .new_name = {1, 3}});
    assert_false(ask(&job, 2, on(DIO_MEASURE, 7, 0, 0)).view.is_removed);
    dio_sequencer_destroy(job.sequencer);
}

TEST(the_cache_stays_busy_while_a_claimant_may_hide_a_new_file)
{
    struct job job;
    start(&job, 0);
    ask(&job, 0, on(DIO_WRITE, 1, 0, 1));
    assert_false(ask(&job, 2, (struct dio_cache_request){DIO_CLAIM, .name = {1, 1}}).is_idle);
    land(&job, 0, 0);
    assert_int_equal(job.modes[1], DIO_CACHE_BUSY);
    ask(&job, 2, (struct dio_cache_request){DIO_RELEASE});
    assert_int_equal(job.modes[1], DIO_CACHE_IDLE);
    dio_sequencer_destroy(job.sequencer);
}

TEST(a_name_has_one_claimant_and_another_node_waits_for_its_file)
{
    struct job job;
    start(&job, 0);
    struct dio_cache_request claim = {DIO_CLAIM, .name = {1, 7}};
    ask(&job, 0, claim);
    ask(&job, 2, claim);
    assert_false(job.callers[2].is_answered);
    ask(&job, 4, (struct dio_cache_request){DIO_CREATE, .file.low = 1, .new_name = {1, 7}});
    tell(&job, 0, (struct dio_cache_message){DIO_CACHE_CALLER_GONE, .caller = 0});
    pump(&job);
    assert_int_equal(job.callers[2].answer.outcome, DIO_CLAIMED_BY_ANOTHER);

    struct dio_cache_request look_up = {DIO_LOOK_UP, .name = {1, 7}};
    assert_int_equal(ask(&job, 2, look_up).file.low, 1);
    ask(&job, 1, look_up);
    assert_false(job.callers[1].is_answered);
    land(&job, 4, 0);
    assert_true(job.callers[1].is_answered);
    dio_sequencer_destroy(job.sequencer);
}

struct change {
    uint64_t caller, file, start, end;
    bool is_bulk, is_started, has_landed;
};

/* The rule of sequencer.h, by brute force. */
static bool must_follow(const struct change *later, const struct change *earlier)
{
    bool overlap =
        later->file == earlier->file && later->start < earlier->end && earlier->start < later->end;
    return later->caller == earlier->caller || !later->is_bulk || !earlier->is_bulk || overlap;
}

static void check_starts(const struct job *job, struct change *changes, size_t count)
{
    uint32_t seen[CALLERS] = {0};
    for (struct change *change = changes; change < changes + count; change++) {
        if (change->has_landed ||
            seen[change->caller]++ >= job->callers[change->caller].landing.count)
            continue;
        change->is_started = true;
        for (const struct change *earlier = changes; earlier < change; earlier++)
            assert_true(earlier->has_landed || !must_follow(change, earlier) ||
                        (earlier->caller == change->caller && earlier->is_started));
    }
}

static void finish_landing(struct job *job, struct change *changes, size_t count, uint64_t caller)
{
    for (size_t i = 0; i < count; i++)
        changes[i].has_landed |= changes[i].caller == caller && changes[i].is_started;
    land(job, caller, 0);
}

TEST(random_changes_all_land_and_never_before_what_they_follow)
{
    for (uint64_t seed = 1; seed <= 300; seed++) {
        struct job job;
        struct change changes[100];
        uint64_t state = seed, ends[CALLERS] = {0};
        size_t count = 0;
        start(&job, 0);
        for (int step = 0; count < DIO_COUNT(changes) || job.modes[0] != DIO_CACHE_IDLE; step++) {
            assert_true(step < 100000);
            uint64_t caller = random_below(&state, CALLERS);
            if (count < DIO_COUNT(changes) && random_below(&state, 2)) {
                bool is_bulk = random_below(&state, 8) >= seed % 4;
                uint64_t file = 1 + caller / 4, size = is_bulk ? BULK : 100;
                uint64_t at =
                    random_below(&state, 3) ? ends[caller] : random_below(&state, 20 * BULK);
                changes[count++] = (struct change){caller, file, at, at + size, is_bulk};
                ends[caller] = at + size;
                assert_int_equal(ask(&job, caller, on(DIO_WRITE, file, at, size)).outcome,
                                 DIO_DONE);
            } else if (job.callers[caller].landing.count > 0) {
                finish_landing(&job, changes, count, caller);
            }
            check_starts(&job, changes, count);
        }
        for (size_t i = 0; i < count; i++)
            assert_true(changes[i].has_landed);
        dio_sequencer_destroy(job.sequencer);
    }
}

TEST(the_interval_tree_agrees_with_a_list)
{
    struct dio_interval_tree tree = {0};
    struct dio_interval intervals[200] = {{0}};
    uint64_t state = 1;
    for (uint64_t serial = 1; serial < 20000; serial++) {
        struct dio_interval *chosen = &intervals[random_below(&state, DIO_COUNT(intervals))];
        uint64_t start = random_below(&state, 2000), end = start + 1 + random_below(&state, 50);
        uint64_t latest = 0;
        for (const struct dio_interval *it = intervals; it < intervals + DIO_COUNT(intervals); it++)
            latest = it->start < end && start < it->end ? dio_max(latest, it->serial) : latest;
        assert_int_equal(dio_interval_latest(&tree, start, end), latest);
        if (chosen->serial)
            dio_interval_remove(&tree, chosen);
        *chosen = (struct dio_interval){start, end, serial};
        dio_interval_insert(&tree, chosen);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bulk_lands_side_by_side_and_a_marker_parts_it),
        cmocka_unit_test(ranks_that_began_to_open_together_land_together),
        cmocka_unit_test(no_change_is_taken_until_every_node_shows_that_the_cache_is_busy),
        cmocka_unit_test(after_a_failure_later_changes_are_dropped_and_new_ones_refused),
        cmocka_unit_test(a_lost_node_fails_a_busy_job_and_closes_an_idle_one),
        cmocka_unit_test(an_append_that_lands_while_another_measures_is_counted),
        cmocka_unit_test(a_new_file_in_a_removed_ones_inode_is_not_removed),
        cmocka_unit_test(the_cache_stays_busy_while_a_claimant_may_hide_a_new_file),
        cmocka_unit_test(a_name_has_one_claimant_and_another_node_waits_for_its_file),
        cmocka_unit_test(random_changes_all_land_and_never_before_what_they_follow),
        cmocka_unit_test(the_interval_tree_agrees_with_a_list),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

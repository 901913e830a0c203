/* Leases, and what rests on them, between nodes that share a directory but neither locks nor the
 * time of day. The linker sends the clock and the background threads through this file, so time
 * passes only when a test lets it. */
#include "base/background.h"
#include "base/clock.h"
#include "store/claims.h"
#include "store/janitor.h"
#include "store/partial.h"
#include "store/semaphore.h"
#include "unit.h"

#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define S DIO_SECOND_NS

struct thread {
    struct dio_background *background;
    uint64_t next_ns;
};

struct node {
    struct dio_directory directory;
    struct dio_lease *lease;
    struct dio_janitor *janitor;
    struct thread threads[2];
    bool is_stopped;
    int locked_file;
};

static struct node nodes[3], *starting;
static char home[1024];
static int root;
static uint64_t now_ns, kernel;
static bool locks_are_shared, absence_is_cached;
static void (*before_making_link)(const char *entry), (*before_testing_lock)(void);

static void pass(uint64_t time_ns)
{
    for (uint64_t end_ns = now_ns + time_ns; now_ns < end_ns;) {
        now_ns = dio_min(end_ns, now_ns + S / 4);
        for (struct node *node = nodes; node < nodes + DIO_COUNT(nodes); node++) {
            for (struct thread *each = node->threads; each < node->threads + 2; each++) {
                if (each->background && !node->is_stopped && each->next_ns <= now_ns)
                    each->next_ns =
                        each->background->round(each->background->context, false).anyway_ns;
            }
        }
    }
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming): the linker's
 */
__typeof__(dio_now_ns) __wrap_dio_now_ns;
__typeof__(dio_sleep_until) __wrap_dio_sleep_until;
__typeof__(dio_background_start) __wrap_dio_background_start;
__typeof__(dio_background_finish) __wrap_dio_background_finish;
__typeof__(dio_fs_kernel_identity) __wrap_dio_fs_kernel_identity;
__typeof__(dio_fs_lock) __real_dio_fs_lock, __wrap_dio_fs_lock;
__typeof__(dio_fs_test_lock) __real_dio_fs_test_lock, __wrap_dio_fs_test_lock;
__typeof__(dio_fs_set_times) __real_dio_fs_set_times, __wrap_dio_fs_set_times;
__typeof__(dio_fs_status) __real_dio_fs_status, __wrap_dio_fs_status;
__typeof__(dio_fs_make_symlink) __real_dio_fs_make_symlink, __wrap_dio_fs_make_symlink;

uint64_t __wrap_dio_now_ns(void)
{
    return now_ns;
}

void __wrap_dio_sleep_until(uint64_t deadline_ns)
{
    pass(deadline_ns - now_ns);
}

void __wrap_dio_background_start(struct dio_background *background, const char *name,
                                 dio_round *round, void *context)
{
    *background = (struct dio_background){round, context};
    starting->threads[strcmp(name, "janitor") == 0] = (struct thread){background};
}

void __wrap_dio_background_finish(struct dio_background *background)
{
    background->round(background->context, true);
}

uint64_t __wrap_dio_fs_kernel_identity(void)
{
    return kernel;
}

int __wrap_dio_fs_lock(int fd, enum dio_fs_lock lock, uint64_t offset, uint64_t size_bytes)
{
    starting->locked_file = fd;
    return locks_are_shared ? __real_dio_fs_lock(fd, lock, offset, size_bytes) : 0;
}

int __wrap_dio_fs_test_lock(int fd, uint64_t offset, uint64_t size_bytes)
{
    void (*act)(void) = before_testing_lock;
    before_testing_lock = NULL;
    if (act)
        act();
    return __real_dio_fs_test_lock(fd, offset, size_bytes);
}

/* Whole seconds, from a clock that is decades slow and runs backwards. */
int __wrap_dio_fs_set_times(int directory, const char *path, const struct timespec times[2])
{
    const struct timespec skewed = {1000000 - (time_t)(now_ns / S)};
    return __real_dio_fs_set_times(directory, path,
                                   times ? times : (struct timespec[]){skewed, skewed});
}

int __wrap_dio_fs_status(int directory, const char *path, int flags, struct dio_file_status *status)
{
    if (strcmp(path, DIO_LEASES) == 0 && flags & DIO_FS_FRESH)
        absence_is_cached = false;
    return absence_is_cached ? -ENOENT : __real_dio_fs_status(directory, path, flags, status);
}

int __wrap_dio_fs_make_symlink(const char *contents, int directory, const char *path)
{
    if (before_making_link)
        before_making_link(path);
    return __real_dio_fs_make_symlink(contents, directory, path);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming) */

static struct node *start_under(size_t index, uint64_t its_kernel)
{
    kernel = its_kernel;
    starting = &nodes[index];
    assert_int_equal(dio_lease_begin(root, &starting->lease), 0);
    starting->directory = (struct dio_directory){
        .root = root, .lease = starting->lease, .fences = -1, .trash = {.root = root}};
    return starting;
}

static struct node *start(size_t index)
{
    return start_under(index, 1 + index);
}

static struct node *start_with_janitor(size_t index)
{
    struct node *node = start(index);
    node->janitor = dio_janitor_start(&node->directory);
    pass(1);
    return node;
}

static void end(struct node *node)
{
    dio_janitor_finish(node->janitor);
    dio_lease_end(node->lease);
    *node = (struct node){0};
}

static int set_up(void **unused)
{
    (void)unused;
    snprintf(home, sizeof home, "%s/dartio-nodes-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    now_ns = 100 * S;
    locks_are_shared = false;
    root = mkdtemp(home) && chdir(home) == 0 ? open(".", O_RDONLY) : -1;
    return root < 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int tear_down(void **unused)
{
    (void)unused;
    for (size_t i = 0; i < DIO_COUNT(nodes); i++)
        end(&nodes[i]);
    close(root);
    return nftw(home, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static size_t count_of(const char *pattern)
{
    glob_t found;
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

static enum dio_liveness judge(struct node *watcher, const struct node *owner)
{
    return dio_lease_judge(watcher->lease, dio_lease_id(owner->lease), 0);
}

TEST(another_nodes_lease_is_judged_by_its_renewals_and_its_owner_learns_of_a_lapse)
{
    struct node *owner = start(0), *watcher = start(1);
    uint64_t term = dio_lease_term(owner->lease);
    assert_int_equal(judge(watcher, owner), DIO_UNSURE);
    for (int i = 0; i < 15; i++) {
        pass(DIO_LEASE_LOOK_NS);
        assert_int_equal(judge(watcher, owner), DIO_ALIVE);
    }
    assert_int_equal(dio_lease_term(owner->lease), term);

    owner->is_stopped = true;
    for (int i = 0; i < 16; i++, pass(S))
        assert_int_equal(judge(watcher, owner), DIO_ALIVE);
    assert_int_equal(judge(watcher, owner), DIO_DEAD);
    assert_int_not_equal(dio_lease_term(owner->lease), term);
}

TEST(a_removed_lease_is_dead_until_it_is_made_again_whatever_a_node_has_cached)
{
    struct node *owner = start(0), *watcher = start_under(1, 0);
    uint64_t term = dio_lease_term(owner->lease);
    dio_lease_remove(watcher->lease, dio_lease_id(owner->lease));
    assert_int_equal(judge(watcher, owner), DIO_DEAD);
    pass(DIO_LEASE_LOOK_NS);
    assert_int_not_equal(dio_lease_term(owner->lease), term);
    absence_is_cached = true;
    assert_int_equal(judge(watcher, owner), DIO_UNSURE);
}

TEST(a_lock_is_believed_under_the_same_kernel_and_nowhere_else)
{
    locks_are_shared = true;
    struct node *owner = start_under(0, 7), *near = start_under(1, 7), *far = start_under(2, 8);
    assert_true(judge(near, owner) == DIO_ALIVE && judge(far, owner) == DIO_UNSURE);
    __real_dio_fs_lock(owner->locked_file, DIO_FS_UNLOCKED, 0, 0);
    assert_true(judge(near, owner) == DIO_DEAD && judge(far, owner) == DIO_UNSURE);
}

static void let_a_third_be_quicker(const char *entry)
{
    if (strcmp(entry, "turn") == 0)
        return;
    before_making_link = NULL;
    assert_int_equal(dio_turn_try(nodes[2].lease, root, "turn"), 0);
}

TEST(a_dead_holders_turn_goes_to_one_of_two_and_stays_when_the_holder_wakes)
{
    struct node *holder = start(0), *slow = start(1), *quick = start(2);
    assert_int_equal(dio_turn_try(holder->lease, root, "turn"), 0);
    assert_int_equal(dio_turn_try(holder->lease, root, "turn"), -EBUSY);
    assert_int_equal(dio_turn_try(slow->lease, root, "turn"), -EBUSY);
    dio_lease_remove(slow->lease, dio_lease_id(holder->lease));
    before_making_link = let_a_third_be_quicker;
    assert_int_equal(dio_turn_try(slow->lease, root, "turn"), -EBUSY);

    dio_turn_end(holder->lease, root, "turn");
    assert_int_equal(dio_turn_try(slow->lease, root, "turn"), -EBUSY);
    dio_turn_end(quick->lease, root, "turn");
    assert_int_equal(count_of("turn*"), 0);
}

static atomic_uint_fast64_t progress;

static uint64_t time_to_acquire_ns(struct node *node, uint32_t count)
{
    uint64_t began_ns = now_ns;
    assert_in_range(dio_semaphore_acquire(node->lease, root, 9, count, &progress), 1, count);
    return now_ns - began_ns;
}

TEST(a_slot_is_had_soon_from_the_dead_and_after_five_seconds_from_the_stopped)
{
    struct node *first = start(0), *second = start(1), *third = start(2);
    assert_int_equal(time_to_acquire_ns(first, 2) + time_to_acquire_ns(second, 2), 0);
    end(first);
    assert_in_range(time_to_acquire_ns(third, 2), 1, S / 10);
    second->is_stopped = true;
    assert_in_range(time_to_acquire_ns(third, 2), 5 * S, 5 * S + S / 10);
    assert_int_equal(count_of("*-[012]"), 1);
}

TEST(a_newcomer_lets_those_who_wait_look_first)
{
    struct node *waiter = start(0), *newcomer = start(1);
    assert_int_equal(dio_turn_try(waiter->lease, root, "0000000000000009-0"), 0);
    assert_in_range(time_to_acquire_ns(newcomer, 1), 1, S / 100);
}

static const struct dio_stream_id stream = {1, 2, 3};

static bool has_partial(void)
{
    return access(dio_partial_name(stream).text, F_OK) == 0;
}

static void leave_partial(struct node *node, uint64_t keep_ns)
{
    struct dio_journal *journal = dio_journal_create(root, node->lease);
    struct dio_journal_page *page;
    assert_int_equal(dio_journal_note(journal, stream, "name", keep_ns, &page), 0);
    assert_int_equal(close(creat(dio_partial_name(stream).text, 0600)), 0);
    dio_journal_close(journal);
}

TEST(a_partial_file_stays_while_its_daemon_lives_or_its_client_may_come_back)
{
    struct node *owner = start(0);
    leave_partial(owner, 100 * S);
    assert_int_equal(mkdir(DIO_SEMAPHORES, 0777), 0);
    assert_int_equal(dio_turn_try(owner->lease, root, DIO_SEMAPHORES "slot"), 0);
    start_with_janitor(1);
    pass(300 * S);
    assert_true(has_partial() && count_of(DIO_SEMAPHORES "*") == 1);

    for (int i = 0; i < 3; i++) {
        owner->is_stopped = true;
        pass(90 * S);
        assert_int_equal(count_of(DIO_LEASES "/????????????????"), 1);
        owner->is_stopped = false;
        pass(40 * S);
        assert_true(has_partial());
    }
    owner->is_stopped = true;
    pass(170 * S);
    assert_false(has_partial());
    assert_int_equal(count_of(DIO_JOURNALS "/*") + count_of(DIO_SEMAPHORES "*"), 0);
}

static uint64_t janitor_id(void)
{
    char path[64];
    uint64_t id;
    snprintf(path, sizeof path, DIO_LEASES "/janitor-%u", geteuid());
    dio_turn_holder(root, path, &id);
    return id;
}

TEST(a_daemon_that_starts_after_a_crash_takes_over_within_a_life)
{
    struct node *first = start_with_janitor(0), *standby = start_with_janitor(1);
    pass(100 * S);
    assert_int_equal(janitor_id(), dio_lease_id(first->lease));
    end(standby);
    leave_partial(first, 0);
    first->is_stopped = true;
    struct node *successor = start_with_janitor(2);
    pass(DIO_LEASE_LIFE_NS + S);
    assert_int_equal(janitor_id(), dio_lease_id(successor->lease));
    assert_false(has_partial());
}

static void count_record(void *count, const struct dio_record *record)
{
    *(int *)count += record->type == DIO_RECORD_OPENED;
}

TEST(pages_from_before_leases_are_read_and_swept)
{
    const char *names[] = {DIO_JOURNALS "/0123456789abcdef.live",
                           DIO_JOURNALS "/fedcba9876543210.dead"};
    struct node *node = start(0);
    for (size_t i = 0; i < DIO_COUNT(names); i++) {
        leave_partial(node, 10 * S);
        glob_t page;
        assert_int_equal(glob(DIO_JOURNALS "/*.page", 0, NULL, &page), 0);
        assert_int_equal(rename(page.gl_pathv[0], names[i]), 0);
        globfree(&page);
    }
    int records = 0;
    dio_journal_each(root, count_record, &records);
    assert_int_equal(records, 2);
    start_with_janitor(1);
    pass(9 * S);
    assert_true(has_partial());
    pass(2 * S);
    assert_true(!has_partial() && count_of(DIO_JOURNALS "/*") == 0);
}

TEST(a_journal_starts_a_page_in_each_term_and_leaves_none_without_files)
{
    struct node *node = start(0);
    struct dio_journal *journal = dio_journal_create(root, node->lease);
    struct dio_journal_page *pages[3];
    for (size_t i = 0; i < DIO_COUNT(pages); i++) {
        now_ns += i == 2 ? DIO_LEASE_LIFE_NS : 0;
        assert_int_equal(dio_journal_note(journal, stream, "name", 0, &pages[i]), 0);
    }
    assert_int_equal(count_of(DIO_JOURNALS "/*"), 2);
    for (size_t i = 0; i < DIO_COUNT(pages); i++)
        dio_journal_release(journal, pages[i]);
    assert_int_equal(count_of(DIO_JOURNALS "/*"), 1);
    dio_journal_close(journal);
    assert_int_equal(count_of(DIO_JOURNALS "/*"), 0);
}

static struct dio_claims *claims[2];
static struct dio_list held[2];

static int claim(size_t daemon, uint64_t client, uint32_t rank)
{
    return dio_claims_take(claims[daemon], &held[daemon], client, 77, rank);
}

static void claim_in_the_midst_of_a_call(void)
{
    assert_int_equal(claim(1, 20, 0), -EEXIST);
    assert_int_equal(claim(0, 11, 1), 0);
}

TEST(a_rank_is_one_clients_on_any_daemon_and_a_slow_claim_holds_up_no_other)
{
    locks_are_shared = true;
    start(0);
    for (size_t i = 0; i < 2; i++) {
        claims[i] = dio_claims_create();
        dio_list_init(&held[i]);
        dio_claims_show_in(claims[i], root, 1);
    }
    before_testing_lock = claim_in_the_midst_of_a_call;
    assert_int_equal(claim(0, 10, 0), 0);
    assert_int_equal(claim(1, 10, 0), 0);
    dio_claims_release(claims[1], &held[1], NULL);
    dio_claims_release(claims[0], &held[0], &(uint64_t){10});
    assert_int_equal(claim(1, 20, 0), 0);
    assert_int_equal(claim(1, 5, 1), -EEXIST);
    for (size_t i = 0; i < 2; i++) {
        dio_claims_release(claims[i], &held[i], NULL);
        dio_claims_destroy(claims[i]);
    }
}

#define IN_NEW_DIRECTORY(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_NEW_DIRECTORY(
            another_nodes_lease_is_judged_by_its_renewals_and_its_owner_learns_of_a_lapse),
        IN_NEW_DIRECTORY(a_removed_lease_is_dead_until_it_is_made_again_whatever_a_node_has_cached),
        IN_NEW_DIRECTORY(a_lock_is_believed_under_the_same_kernel_and_nowhere_else),
        IN_NEW_DIRECTORY(a_dead_holders_turn_goes_to_one_of_two_and_stays_when_the_holder_wakes),
        IN_NEW_DIRECTORY(a_slot_is_had_soon_from_the_dead_and_after_five_seconds_from_the_stopped),
        IN_NEW_DIRECTORY(a_newcomer_lets_those_who_wait_look_first),
        IN_NEW_DIRECTORY(a_partial_file_stays_while_its_daemon_lives_or_its_client_may_come_back),
        IN_NEW_DIRECTORY(a_daemon_that_starts_after_a_crash_takes_over_within_a_life),
        IN_NEW_DIRECTORY(pages_from_before_leases_are_read_and_swept),
        IN_NEW_DIRECTORY(a_journal_starts_a_page_in_each_term_and_leaves_none_without_files),
        IN_NEW_DIRECTORY(a_rank_is_one_clients_on_any_daemon_and_a_slow_claim_holds_up_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

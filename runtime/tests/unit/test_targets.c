/* Managed writes, and --keep's races. The linker sends the store's calls through this file, which
 * counts those under way and lets things happen at the worst moment. */
#include "base/clock.h"
#include "store/fs.h"
#include "store/semaphore.h"
#include "stores.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

enum {
    IN_DESTINATION = 2, /* after the targets t0 and t1 */
    BOOKKEEPING,
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int under_way[BOOKKEEPING], most[BOOKKEEPING];
    int company; /* calls wait until this many have been under way in each place that is used */
} census = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

static atomic_bool t0_is_full;
static atomic_int directories_to_remove;
static _Atomic(void (*)(void)) before_setting_aside;

static int place_of(int fd)
{
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    struct stat status;
    if (readlink(link, path, sizeof path - 1) < 0 || strstr(path, "/.dartio/") ||
        fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return BOOKKEEPING;
    return strstr(path, "/t0/.dartio-") ? 0 : strstr(path, "/t1/.dartio-") ? 1 : IN_DESTINATION;
}

/* Every call lingers, so that one too many would be met. */
static void be_counted(int place)
{
    if (place == BOOKKEEPING)
        return;
    pthread_mutex_lock(&census.lock);
    if (++census.under_way[place] > census.most[place])
        census.most[place] = census.under_way[place];
    pthread_cond_broadcast(&census.changed);
    while (census.most[place] < census.company)
        pthread_cond_wait(&census.changed, &census.lock);
    pthread_mutex_unlock(&census.lock);
    dio_sleep_until(dio_now_ns() + DIO_MILLISECOND_NS);
    pthread_mutex_lock(&census.lock);
    census.under_way[place]--;
    pthread_mutex_unlock(&census.lock);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming): the linker's
 */
__typeof__(dio_fs_write) __real_dio_fs_write, __wrap_dio_fs_write;
__typeof__(dio_fs_sync) __wrap_dio_fs_sync;
__typeof__(mkdirat) __real_mkdirat, __wrap_mkdirat;
__typeof__(renameat) __real_renameat, __wrap_renameat;

int __wrap_dio_fs_write(int fd, const void *bytes, size_t size, uint64_t offset)
{
    int place = place_of(fd);
    be_counted(place);
    return place == 0 && t0_is_full ? -ENOSPC : __real_dio_fs_write(fd, bytes, size, offset);
}

int __wrap_dio_fs_sync(int fd)
{
    be_counted(place_of(fd));
    return 0;
}

int __wrap_mkdirat(int parent, const char *entry, mode_t mode)
{
    int result = __real_mkdirat(parent, entry, mode);
    if (result == 0 && directories_to_remove > 0 && unlinkat(parent, entry, AT_REMOVEDIR) == 0)
        directories_to_remove--;
    return result;
}

int __wrap_renameat(int from, const char *old, int to, const char *new)
{
    void (*act)(void) =
        strstr(new, ".expired") ? atomic_exchange(&before_setting_aside, NULL) : NULL;
    if (act)
        act();
    return __real_renameat(from, old, to, new);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming) */

static size_t count_of(const char *pattern)
{
    glob_t found;
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

static size_t files_in_targets(void)
{
    return count_of("t?/.dartio-*/*");
}

static void manage(size_t target_count, uint64_t max_writers, uint64_t keep_steps)
{
    stop_both();
    start_both((struct dio_store_config){
        .keep_steps = keep_steps, {"t0", "t1"}, target_count, max_writers});
}

static void *send_four(void *argument)
{
    struct daemon *link = argument;
    for (int i = 0; i < 4; i++) {
        char name[48];
        snprintf(name, sizeof name, "many/%p-%d", argument, i);
        send_file(link, name, (struct dio_writer){.rank = DIO_NO_RANK});
    }
    for (int i = 0; i < 4; i++)
        sem_wait(&link->committed);
    return NULL;
}

/* Three links to each daemon write at once, beside the threads that sync. */
static void crowd_in(int company)
{
    memset(census.most, 0, sizeof census.most);
    census.company = company;
    struct daemon links[6];
    pthread_t threads[DIO_COUNT(links)];
    for (size_t i = 0; i < DIO_COUNT(links); i++) {
        attach(&links[i], daemons[i % 2].store);
        assert_int_equal(pthread_create(&threads[i], NULL, send_four, &links[i]), 0);
    }
    for (size_t i = 0; i < DIO_COUNT(links); i++) {
        pthread_join(threads[i], NULL);
        dio_store_detach(links[i].store, &links[i].link);
    }
    census.company = 0;
}

TEST(the_limit_is_reached_and_never_passed_across_links_and_daemons)
{
    crowd_in(6);
    assert_true(census.most[IN_DESTINATION] >= 6);
    assert_int_equal(count_of(".dartio/seats") + count_of(".dartio/t*"), 0);

    manage(0, 3, 0);
    crowd_in(3);
    assert_int_equal(census.most[IN_DESTINATION], 3);

    manage(2, 1, 0);
    crowd_in(1);
    assert_true(census.most[0] == 1 && census.most[1] == 1 && census.most[IN_DESTINATION] == 0);
    assert_true(count_of("t0/.dartio-*/*") == 12 && count_of("t1/.dartio-*/*") == 12);
}

static uint64_t progress(void)
{
    return dio_store_heartbeat(daemons[0].store, &daemons[0].link).heartbeat.progress;
}

TEST(waiting_for_a_busy_daemon_is_progress_and_a_dead_one_loses_its_seat)
{
    manage(0, 1, 0);
    struct dio_lease *busy;
    int root = open(".", O_RDONLY), seats = open(DIO_SEMAPHORES, O_RDONLY);
    assert_int_equal(dio_lease_begin(root, &busy), 0);
    assert_int_equal(dio_semaphore_acquire(busy, seats, dio_checksum("", 0), 1, NULL), 1);
    glob_t seat;
    assert_int_equal(glob(DIO_SEMAPHORES "*-1", 0, NULL, &seat), 0);
    uint64_t before = progress();

    pthread_t writer;
    assert_int_equal(pthread_create(&writer, NULL, send_four, &daemons[0]), 0);
    while (progress() < before + 10) {
        assert_int_equal(dio_fs_set_times(root, seat.gl_pathv[0], NULL), 0);
        dio_sleep_until(dio_now_ns() + 10 * DIO_MILLISECOND_NS);
    }
    assert_int_equal(count_of("many/*"), 0);
    dio_lease_end(busy);
    pthread_join(writer, NULL);
    globfree(&seat);
    close(seats);
    close(root);
}

/* The streams alternate, so one of two fails. Which is first is left to chance. */
static void put_and_fail_in_t0(int error, const char *message)
{
    char text[PATH_MAX] = "";
    do
        put("probe");
    while (readlink("probe", text, sizeof text - 1) > 0 && !strstr(text, "/t1/.dartio-"));
    if (error == -ENOSPC)
        t0_is_full = true;
    else
        assert_int_equal(rename("t0", "away"), 0);
    daemons[0].expected_error = error;
    put("probe");
    assert_non_null(strstr(daemons[0].message, message));
    daemons[0].expected_error = 0;
    t0_is_full = false;
    assert_int_equal(read_range(1, "probe", 0, 0, FILE_BYTES), 0);
    put("probe");
}

TEST(a_full_or_missing_target_fails_its_own_streams_and_its_steps_do_not_pass_for_absent)
{
    manage(2, 0, 0);
    put_and_fail_in_t0(-ENOSPC, "/t0): No space");
    assert_int_equal(files_in_targets(), 1);

    put_step(1, 4);
    put_and_fail_in_t0(-ENODEV, "/t0): a target is missing");
    const struct dio_fetch latest = {DIO_FETCH_LATEST_STEP, .at_most = UINT64_MAX};
    assert_int_equal(ask(0, 0, "s", latest).failure.error, -ENODEV);
    assert_int_equal(rename("away", "t0"), 0);
    assert_int_equal(ask(0, 0, "s", latest).step, 1);
    assert_int_equal(files_in_targets(), 5);
}

TEST(a_file_goes_with_its_last_name_whoever_replaces_it)
{
    manage(2, 0, 0);
    for (size_t i = 0; i < 20; i++)
        send_file(&daemons[i % 2], "a", (struct dio_writer){.rank = DIO_NO_RANK});
    for (size_t i = 0; i < 20; i++)
        sem_wait(&daemons[i % 2].committed);
    manage(2, 0, 0);
    assert_int_equal(files_in_targets(), 1);

    assert_int_equal(link("a", "saved"), 0);
    restart_both(0);
    put("a");
    assert_int_equal(read_range(0, "saved", 0, 0, FILE_BYTES), 0);
    assert_int_equal(unlink("saved"), 0);
    restart_both(0);
    restart_both(0); /* the last ones have swept by now */
    assert_int_equal(files_in_targets() + count_of(".dartio/trash/*"), 0);
}

TEST(no_link_is_followed_but_into_a_registered_target)
{
    manage(2, 0, 0);
    put("a");
    char inside[PATH_MAX] = "", outside[PATH_MAX];
    assert_true(readlink("a", inside, sizeof inside - 1) > 0);
    snprintf(outside, sizeof outside, "%s/0123456789abcdef", home);
    assert_true(link(inside, outside) == 0 && symlink(outside, "b") == 0);
    assert_int_equal(size_of(0, "b").failure.error, -ELOOP);
    daemons[0].expected_error = -ELOOP;
    put("b");
    assert_true(unlink(inside) == 0 && symlink(outside, inside) == 0);
    assert_int_equal(size_of(0, "a").failure.error, -ELOOP);
}

static sem_t landed;

static void commit_on_the_expired_name(void)
{
    send_file(&daemons[1], "s/1/0", (struct dio_writer){.run = 1, .writers = 2});
    sem_wait(&daemons[1].committed);
    sem_post(&landed);
}

TEST(keep_spares_a_commit_that_lands_on_a_name_as_it_is_being_removed)
{
    sem_init(&landed, 0, 0);
    for (size_t target_count = 0; target_count <= 2; target_count += 2) {
        manage(target_count, 0, 0);
        put_step(1, 1);
        manage(target_count, 0, 1);
        before_setting_aside = commit_on_the_expired_name;
        put_step(2, 1);
        sem_wait(&landed);
        restart_both(0);
        assert_int_equal(read_range(0, "s/1/0", 0, 0, FILE_BYTES), 0);
        assert_int_equal(count_of("s/1/.dartio*.expired"), 0);
        assert_int_equal(files_in_targets(), target_count);
    }
}

TEST(a_stream_outlasts_the_removal_of_its_new_directory)
{
    put("a"); /* makes the bookkeeping's directories, which --keep never removes */
    directories_to_remove = 20;
    put("s/1/0");
    assert_int_equal(directories_to_remove, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_NEW_DIRECTORY(the_limit_is_reached_and_never_passed_across_links_and_daemons),
        IN_NEW_DIRECTORY(waiting_for_a_busy_daemon_is_progress_and_a_dead_one_loses_its_seat),
        IN_NEW_DIRECTORY(
            a_full_or_missing_target_fails_its_own_streams_and_its_steps_do_not_pass_for_absent),
        IN_NEW_DIRECTORY(a_file_goes_with_its_last_name_whoever_replaces_it),
        IN_NEW_DIRECTORY(no_link_is_followed_but_into_a_registered_target),
        IN_NEW_DIRECTORY(keep_spares_a_commit_that_lands_on_a_name_as_it_is_being_removed),
        IN_NEW_DIRECTORY(a_stream_outlasts_the_removal_of_its_new_directory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

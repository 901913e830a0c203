/* Reading back, steps and claims. */
#include "base/system.h"
#include "core/client.h"
#include "store/commit_log.h"
#include "store/survey.h"
#include "stores.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

static void write_by_hand(const char *name, const void *bytes, size_t size, uint64_t offset)
{
    int fd = open(name, O_WRONLY | O_CREAT, 0666);
    assert_int_equal(dio_write_at(fd, bytes, size, offset), 0);
    close(fd);
}

TEST(any_range_is_checked_and_only_the_damaged_chunk_is_refused)
{
    put("a");
    uint64_t version = size_of(1, "a").version, seed = 0;
    assert_true(version != 0 && version == size_of(0, "a").version);
    write_by_hand("a", &(uint8_t){contents[CHUNK_BYTES + 5] ^ 1}, 1, CHUNK_BYTES + 5);
    for (int i = 0; i < 500; i++) {
        uint64_t offset =
            i % 2 ? random_below(&seed, FILE_BYTES) : (uint64_t)i / 2 % 4 * CHUNK_BYTES;
        uint64_t length = i % 3 ? 1 + random_below(&seed, FILE_BYTES) : CHUNK_BYTES;
        length = dio_min(length, FILE_BYTES - offset);
        bool touches = offset < 2 * CHUNK_BYTES && offset + length > CHUNK_BYTES;
        assert_int_equal(read_range(1, "a", version, offset, length), touches ? -EBADMSG : 0);
    }
    assert_int_equal(read_range(1, "a", version, FILE_BYTES, 1), -ERANGE);
    assert_int_equal(read_range(1, "a", version, UINT64_MAX, 2), -ERANGE);
    assert_int_equal(size_of(0, "../a").failure.error, -EINVAL);
    assert_int_equal(size_of(0, ".dartio/identity").failure.error, -EINVAL);
}

TEST(a_read_never_passes_from_one_version_to_the_next)
{
    put("a");
    uint64_t old = size_of(0, "a").version;
    contents[FILE_BYTES - 1] ^= 1;
    put("a");
    assert_int_equal(read_range(1, "a", old, 0, FILE_BYTES), -ESTALE);
    assert_int_equal(read_range(1, "a", size_of(1, "a").version, 0, FILE_BYTES), 0);
    contents[FILE_BYTES - 1] ^= 1;
    assert_int_equal(read_range(0, "a", old, 0, FILE_BYTES), 0); /* it has the old one open */
    assert_true(size_of(0, "a").version == size_of(1, "a").version);

    /* The older version comes back from a backup. Only its last chunk tells which it is. */
    assert_int_equal(unlink("a"), 0);
    write_by_hand("a", contents, FILE_BYTES, 0);
    assert_true(size_of(1, "a").version == old);
    assert_int_equal(read_range(1, "a", old, 0, FILE_BYTES), 0);
}

static int claim(size_t index, uint64_t client, uint64_t run, uint32_t rank)
{
    return ask(index, client, "", (struct dio_fetch){DIO_FETCH_CLAIM, .run = run, .rank = rank})
        .failure.error;
}

TEST(a_rank_is_one_clients_at_every_daemon_until_it_has_left_them_all)
{
    assert_int_equal(claim(0, 7, UINT64_MAX, 3), 0);
    for (size_t index = 0; index < 2; index++) {
        assert_int_equal(claim(index, 6, UINT64_MAX, 3), -EEXIST);
        assert_int_equal(claim(index, 8, UINT64_MAX, 3), -EEXIST);
        assert_int_equal(claim(index, 8, UINT64_MAX, 35), 0);
        assert_int_equal(claim(index, 9, 12345, 3), 0);
        assert_int_equal(claim(index, 7, UINT64_MAX, 3), 0);
    }
    ask(0, 7, "", (struct dio_fetch){DIO_FETCH_RELEASE});
    assert_int_equal(claim(0, 6, UINT64_MAX, 3), -EEXIST);
    dio_store_detach(daemons[1].store, &daemons[1].link);
    dio_store_attach(daemons[1].store, &daemons[1].link);
    assert_int_equal(claim(0, 6, UINT64_MAX, 3), 0);
    assert_int_equal(claim(1, 6, 12345, 3), -EEXIST);
}

static uint64_t log_bytes(void)
{
    int root = open(".", O_RDONLY);
    struct dio_segments segments;
    assert_int_equal(dio_log_list(root, &segments), 0);
    close(root);
    uint64_t total_bytes = 0;
    for (size_t i = 0; i < segments.ids.count; i++) {
        struct dio_file_status status = {0};
        dio_fs_status(segments.directory,
                      dio_segment_name(DIO_LOG_SEGMENT, segments.ids.items[i]).text, 0, &status);
        total_bytes += status.size_bytes;
    }
    close(segments.directory);
    free(segments.ids.items);
    return total_bytes;
}

/* Compaction waits until the log has grown by much, and counts each segment for some of that. */
static void compact_log(void)
{
    for (uint64_t id = UINT64_MAX; id > UINT64_MAX - 300; id--) {
        char path[128];
        snprintf(path, sizeof path, DIO_LOG_PATH "%s", dio_segment_name(DIO_LOG_SEGMENT, id).text);
        write_by_hand(path, "", 0, 0);
    }
    int root = open(".", O_RDONLY);
    dio_log_compact(root);
    close(root);
}

TEST(compaction_drops_only_the_records_of_files_that_were_replaced)
{
    put("a");
    assert_int_equal(rename("a", "moved"), 0);
    uint64_t one_commit_bytes = log_bytes();
    contents[0]++;
    for (int i = 0; i < 50; i++)
        put("a");
    uint64_t version = size_of(1, "a").version;
    compact_log();
    assert_true(log_bytes() <= 10 * one_commit_bytes); /* a few may share an inode and a tick */
    assert_int_equal(read_range(1, "a", version, 0, FILE_BYTES), 0);

    put("b"); /* the daemon's segment has gone from under it */
    restart_both(0);
    assert_int_equal(read_range(1, "b", 0, 0, FILE_BYTES), 0);
    contents[0]--;
    assert_int_equal(read_range(1, "moved", 0, 0, FILE_BYTES), 0);
}

TEST(compaction_keeps_the_record_of_a_file_in_a_target_that_ln_has_saved)
{
    stop_both();
    start_both((struct dio_store_config){.targets = {"target"}, 1});
    put("a");
    assert_int_equal(link("a", "saved"), 0);
    put("a");
    compact_log();
    assert_int_equal(read_range(1, "saved", 0, 0, FILE_BYTES), 0);
}

TEST(a_compaction_that_runs_out_of_room_gives_it_back)
{
    put("a");
    put("b");
    stop_both(); /* their janitors would compact too */
    uint64_t before_bytes = log_bytes();
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){before_bytes / 2, usual.rlim_max}),
                     0);
    compact_log();
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    uint64_t after_bytes = log_bytes();
    start_both((struct dio_store_config){0});
    assert_int_equal(after_bytes, before_bytes);
    assert_int_equal(read_range(1, "a", 0, 0, FILE_BYTES), 0);
}

static int expect_mode_0640(void *directory, const char *entry)
{
    struct dio_file_status status;
    assert_int_equal(dio_fs_status(*(int *)directory, entry, 0, &status), 0);
    assert_int_equal(status.mode & 0777, 0640);
    return 0;
}

TEST(compaction_keeps_the_mode_of_the_records_whatever_its_own_umask)
{
    mode_t usual = umask(027);
    restart_both(0);
    put("a");
    umask(0);
    compact_log();
    umask(usual);
    int log = open(DIO_LOG_PATH, O_RDONLY);
    assert_int_equal(dio_fs_list(log, "", expect_mode_0640, &log), 0);
    close(log);
    assert_int_equal(read_range(1, "a", 0, 0, FILE_BYTES), 0);
}

TEST(the_records_of_a_step_that_is_written_again_and_again_stay_few)
{
    for (int i = 0; i < 20; i++) {
        contents[0]++;
        put_step(1, 10);
        restart_both(0);
    }
    struct dio_catalog catalog;
    struct dio_survey *survey;
    dio_catalog_open(&catalog, ".");
    assert_int_equal(dio_survey_take(&catalog, "s", 1, DIO_SURVEY_FILES, &survey), 0);
    assert_true(dio_step_is_complete(&survey->step));
    assert_in_range(survey->manifests.seals.count, 10, 40);
    dio_survey_release(&survey);
    dio_catalog_close(&catalog);
    assert_int_equal(read_range(1, "s/1/9", 0, 0, FILE_BYTES), 0);
}

static struct dio_fetched latest(uint64_t at_most)
{
    return ask(0, 0, "s", (struct dio_fetch){DIO_FETCH_LATEST_STEP, .at_most = at_most});
}

TEST(two_daemons_prune_at_once_and_a_step_may_come_back_from_an_archive)
{
    for (uint32_t writers = 4; writers <= 12; writers += 8) {
        restart_both(2);
        uint64_t first = 100 * writers;
        char step[32];
        snprintf(step, sizeof step, "s/%ju", (uintmax_t)first);
        put_step(first, writers);
        assert_int_equal(rename(step, "archive"), 0);
        for (uint64_t number = first + 1; number <= first + 12; number++)
            put_step(number, writers);
        restart_both(0);
        assert_int_equal(latest(UINT64_MAX).step, first + 12);
        assert_int_equal(latest(first + 11).step, first + 11);
        assert_int_equal(latest(first + 10).failure.error, -ENOENT);
        assert_int_equal(rename("archive", step), 0);
        assert_int_equal(latest(first + 10).step, first);
    }
}

struct spectator {
    pthread_t thread;
    struct dio_store *store;
    atomic_bool stop;
    int error;
};

static int read_whole(struct daemon *daemon, const char *name)
{
    struct dio_fetched size = ask_through(daemon, 0, name, (struct dio_fetch){DIO_FETCH_SIZE});
    struct dio_fetch all = {DIO_FETCH_BYTES, FILE_BYTES, .version = size.version};
    return size.failure.error ? size.failure.error
                              : ask_through(daemon, 0, name, all).failure.error;
}

static void *spectate(void *argument)
{
    struct spectator *self = argument;
    const struct dio_fetch question = {DIO_FETCH_LATEST_STEP, .at_most = UINT64_MAX};
    struct daemon daemon;
    attach(&daemon, self->store);
    while (!self->stop && !self->error) {
        self->error = read_whole(&daemon, "a");
        if (!self->error || self->error == -ESTALE)
            self->error = ask_through(&daemon, 0, "s", question).failure.error;
    }
    dio_store_detach(self->store, &daemon.link);
    return NULL;
}

static void replace_and_prune_before_spectators(void)
{
    put_step(0, 4);
    put("a");
    struct spectator spectators[4] = {0};
    for (size_t i = 0; i < DIO_COUNT(spectators); i++) {
        spectators[i].store = daemons[i % 2].store;
        assert_int_equal(pthread_create(&spectators[i].thread, NULL, spectate, &spectators[i]), 0);
    }
    for (uint64_t version = 1; version <= 30; version++) {
        contents[0]++;
        put("a");
        if (version % 10 == 0)
            put_step(version, version == 20 ? 12 : 4);
    }
    for (size_t i = 0; i < DIO_COUNT(spectators); i++) {
        spectators[i].stop = true;
        pthread_join(spectators[i].thread, NULL);
    }
    for (size_t i = 0; i < DIO_COUNT(spectators); i++)
        assert_int_equal(spectators[i].error, 0);
}

TEST(readers_see_neither_damage_nor_a_gap_while_files_are_replaced_and_steps_pruned)
{
    restart_both(1);
    replace_and_prune_before_spectators();
}

TEST(nor_do_they_when_the_files_lie_in_targets)
{
    stop_both();
    start_both((struct dio_store_config){.keep_steps = 1, {"t0", "t1"}, .target_count = 2});
    replace_and_prune_before_spectators();
}

enum {
    PIECE_BYTES = 1 << 20, /* two fill the landing area of a client with a small buffer */
    PIECES = 3,
};

static struct dio_client *reading_client(struct dio_read *read)
{
    struct dio_client *client =
        dio_client_create(&(struct dio_client_config){.buffer_bytes = 4096});
    dio_client_connected(client, PIECE_BYTES, 0);
    *read = (struct dio_read){DIO_FETCH_BYTES, "a", .size_bytes = (uint64_t)PIECES * PIECE_BYTES,
                              .version = 1};
    dio_client_start_read(client, read, 0);
    return client;
}

/* Returns how many fetches the client has to send. */
static size_t take_fetches(struct dio_client *client, struct dio_message fetches[PIECES])
{
    size_t count = 0;
    for (struct dio_client_action action; dio_client_next_action(client, &action, 0);) {
        assert_true(action.message.type == DIO_FETCH && count < PIECES);
        fetches[count++] = action.message;
    }
    return count;
}

static void answer_fetch(struct dio_client *client, const struct dio_message *fetch)
{
    struct dio_message answer = {DIO_FETCHED, fetch->stream, "",
                                 .fetched = {.length = fetch->fetch.length}};
    assert_int_equal(dio_client_receive(client, &answer, 0), 0);
}

static void cancel(struct dio_client *client, struct dio_read *read)
{
    dio_client_cancel_read(client, read);
    assert_true(read->stage == DIO_READ_FINISHED && dio_read_outcome(read).error == -EINTR);
    assert_false(dio_read_take_landed(read, &(struct dio_landed){0}));
    free(read->reason);
    memset(read, 0xff, sizeof *read); /* as its thread's stack may be */
}

TEST(a_cancelled_read_ends_at_once_and_keeps_the_room_that_the_server_may_still_push_to)
{
    struct dio_read read,
        next = {DIO_FETCH_BYTES, "b", .size_bytes = (uint64_t)2 * PIECE_BYTES, .version = 1};
    struct dio_client *client = reading_client(&read);
    struct dio_message old[PIECES], fresh[PIECES];
    assert_int_equal(take_fetches(client, old), 2);
    answer_fetch(client, &old[0]);
    cancel(client, &read);
    assert_true(dio_client_expects_pulls(client));

    dio_client_start_read(client, &next, 0);
    assert_int_equal(take_fetches(client, fresh), 1);
    assert_int_equal(fresh[0].fetch.address, old[0].fetch.address);
    answer_fetch(client, &old[1]);
    assert_false(dio_read_take_landed(&next, &(struct dio_landed){0}));
    assert_int_equal(take_fetches(client, fresh), 1);
    assert_int_equal(fresh[0].fetch.address, old[1].fetch.address);
    cancel(client, &next);
    dio_client_destroy(client);
}

TEST(a_cancelled_read_is_not_asked_of_the_next_server)
{
    for (int is_lost_first = 0; is_lost_first < 2; is_lost_first++) {
        struct dio_read read;
        struct dio_client *client = reading_client(&read);
        struct dio_message fetches[PIECES];
        assert_int_equal(take_fetches(client, fetches), 2);
        if (is_lost_first)
            dio_client_disconnected(client, 0);
        cancel(client, &read);
        if (!is_lost_first)
            dio_client_disconnected(client, 0);
        dio_client_connected(client, PIECE_BYTES, 0);
        assert_int_equal(take_fetches(client, fetches), 0);
        assert_false(dio_client_expects_pulls(client));
        dio_client_destroy(client);
    }
}

TEST(to_cancel_a_read_that_has_finished_changes_nothing)
{
    struct dio_read read;
    struct dio_client *client = reading_client(&read);
    struct dio_message fetches[PIECES];
    for (size_t count; (count = take_fetches(client, fetches));) {
        while (count-- > 0)
            answer_fetch(client, &fetches[count]);
        for (struct dio_landed landed; dio_read_take_landed(&read, &landed);)
            dio_client_return_landed(client, &landed, true);
    }
    dio_client_cancel_read(client, &read);
    assert_true(read.stage == DIO_READ_FINISHED && dio_read_outcome(&read).error == 0);
    dio_client_destroy(client);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_NEW_DIRECTORY(any_range_is_checked_and_only_the_damaged_chunk_is_refused),
        IN_NEW_DIRECTORY(a_read_never_passes_from_one_version_to_the_next),
        IN_NEW_DIRECTORY(a_rank_is_one_clients_at_every_daemon_until_it_has_left_them_all),
        IN_NEW_DIRECTORY(compaction_drops_only_the_records_of_files_that_were_replaced),
        IN_NEW_DIRECTORY(compaction_keeps_the_record_of_a_file_in_a_target_that_ln_has_saved),
        IN_NEW_DIRECTORY(a_compaction_that_runs_out_of_room_gives_it_back),
        IN_NEW_DIRECTORY(compaction_keeps_the_mode_of_the_records_whatever_its_own_umask),

        IN_NEW_DIRECTORY(the_records_of_a_step_that_is_written_again_and_again_stay_few),
        IN_NEW_DIRECTORY(two_daemons_prune_at_once_and_a_step_may_come_back_from_an_archive),
        IN_NEW_DIRECTORY(
            readers_see_neither_damage_nor_a_gap_while_files_are_replaced_and_steps_pruned),
        IN_NEW_DIRECTORY(nor_do_they_when_the_files_lie_in_targets),
        cmocka_unit_test(
            a_cancelled_read_ends_at_once_and_keeps_the_room_that_the_server_may_still_push_to),
        cmocka_unit_test(a_cancelled_read_is_not_asked_of_the_next_server),
        cmocka_unit_test(to_cancel_a_read_that_has_finished_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

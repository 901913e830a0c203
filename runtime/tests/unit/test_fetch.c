/* Reading back, steps and claims. */
#include "base/clock.h"
#include "base/system.h"
#include "store/latest.h"
#include "store/record.h"
#include "stores.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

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

TEST(a_daemon_that_was_stopped_in_the_middle_of_a_claim_holds_up_no_other)
{
    assert_int_equal(claim(0, 7, 1, 0), 0);
    int locks = open(".dartio/claims/00", O_RDWR);
    struct flock turn = {.l_type = F_WRLCK, .l_start = 2 << 20, .l_len = 1}; /* of run 2 */
    assert_int_equal(fcntl(locks, F_OFD_SETLK, &turn), 0);
    assert_int_equal(claim(1, 8, 2, 0), 0);
    close(locks);
    assert_int_equal(claim(0, 9, 2, 0), -EEXIST);
}

/* Cuts the time of birth off each sealed record, as docs/internals/formats.md lays them out. */
static int make_early(void *segments, const char *name)
{
    enum {
        KIND_AT = 6,
        SIZE_AT = 8,
        FIELD_BYTES = 8
    };
    static uint8_t log[1 << 16];
    int fd = openat(*(int *)segments, name, O_RDWR);
    size_t size = sizeof log, kept = 0;
    assert_int_equal(dio_read_at(fd, log, &size, 0), 0);
    uint32_t old_bytes;
    for (uint8_t *record = log; record < log + size; record += old_bytes) {
        memcpy(&old_bytes, record + SIZE_AT, sizeof old_bytes);
        uint32_t new_bytes = old_bytes - (record[KIND_AT] == DIO_RECORD_SEALED ? FIELD_BYTES : 0);
        memcpy(record + SIZE_AT, &new_bytes, sizeof new_bytes);
        uint64_t checksum = dio_checksum(record, new_bytes - FIELD_BYTES);
        memcpy(record + new_bytes - FIELD_BYTES, &checksum, sizeof checksum);
        assert_int_equal(dio_write_at(fd, record, new_bytes, kept), 0);
        kept += new_bytes;
    }
    assert_true(kept < size && ftruncate(fd, (off_t)kept) == 0);
    return close(fd);
}

TEST(a_log_without_times_of_birth_still_serves_readers_and_keep)
{
    put("a");
    put_step(1, 2);
    stop_both();
    int segments = open(".dartio/commits", O_RDONLY);
    assert_int_equal(dio_path_each_entry(segments, ".log", make_early, &segments), 0);
    close(segments);
    start_both((struct dio_store_config){.keep_steps = 1});
    assert_int_equal(rename("a", "b"), 0);
    assert_int_equal(read_range(0, "b", 0, 0, FILE_BYTES), 0);
    assert_int_equal(read_range(1, "s/1/1", 0, 5, CHUNK_BYTES), 0);
    assert_int_equal(ask(0, 0, "s", (struct dio_fetch){DIO_FETCH_LATEST_STEP, .at_most = 9}).step,
                     1);
    put_step(2, 2);
    restart_both(0);
    assert_int_equal(access("s/1", F_OK), -1);
}

TEST(the_latest_step_is_remembered_until_a_directory_changes)
{
    put_step(1, 1);
    put_step(2, 20);
    int root = open(".", O_RDONLY), segments = open(".dartio/commits", O_RDONLY);
    struct dio_catalog catalog;
    dio_catalog_init(&catalog, root, segments, DIO_RECALL_REMOVED);
    struct dio_latest latest = {PTHREAD_MUTEX_INITIALIZER};
    struct dio_step step;
    while (!latest.answers[0].trusted_until_ns) {
        assert_int_equal(dio_latest_step(&latest, &catalog, "s", UINT64_MAX, &step), 0);
        dio_sleep_until(dio_now_ns() + 100 * DIO_MILLISECOND_NS);
    }
    dio_catalog_clear(&catalog);
    assert_int_equal(dio_latest_step(&latest, &catalog, "s", UINT64_MAX, &step), 0);
    assert_true(step.number == 2 && catalog.refreshed_ns == 0); /* no part was looked at */

    assert_int_equal(unlink("s/2/19"), 0);
    assert_int_equal(dio_latest_step(&latest, &catalog, "s", UINT64_MAX, &step), 0);
    assert_int_equal(step.number, 1);
    dio_latest_free(&latest);
    dio_catalog_clear(&catalog);
    close(root);
    close(segments);
}

TEST(two_daemons_prune_at_once_and_a_step_may_come_back_from_an_archive)
{
    assert_int_equal(mkdir("archive", 0777), 0);
    for (char name[] = "archive/0"; name[8] < '4'; name[8]++)
        write_by_hand(name, contents, FILE_BYTES, 0);
    restart_both(2);
    for (uint64_t step = 1; step <= 12; step++)
        put_step(step, 4);
    restart_both(0);
    int root = open(".", O_RDONLY);
    dio_numbers left;
    assert_int_equal(dio_series_list(root, "s", &left), 0);
    assert_true(left.count == 2 && left.items[0] == 11 && left.items[1] == 12);
    free(left.items);
    close(root);

    const struct dio_fetch early = {DIO_FETCH_LATEST_STEP, .at_most = 10};
    assert_int_equal(ask(0, 0, "s", early).failure.error, -ENOENT);
    assert_int_equal(size_of(0, "s/11/3").failure.error, 0);
    assert_int_equal(rename("archive", "s/3"), 0);
    assert_int_equal(ask(0, 0, "s", early).step, 3);
}

struct spectator {
    pthread_t thread;
    struct dio_store *store;
    atomic_bool stop;
    int error;
};

static int read_whole(struct dio_store *store, struct dio_store_link *link, const char *name)
{
    uint8_t bytes[FILE_BYTES];
    struct dio_message request = {DIO_FETCH, .text = name, .fetch = {DIO_FETCH_SIZE}};
    struct dio_fetched size = dio_store_fetch(store, link, &request, NULL).fetched;
    request.fetch = (struct dio_fetch){DIO_FETCH_BYTES, FILE_BYTES, .version = size.version};
    return size.failure.error ? size.failure.error
                              : dio_store_fetch(store, link, &request, bytes).fetched.failure.error;
}

static void *spectate(void *argument)
{
    struct spectator *self = argument;
    const struct dio_message latest = {DIO_FETCH, .text = "s",
                                       .fetch = {DIO_FETCH_LATEST_STEP, .at_most = UINT64_MAX}};
    struct dio_store_link link = {take_reply};
    dio_store_attach(self->store, &link);
    while (!self->stop && !self->error) {
        self->error = read_whole(self->store, &link, "a");
        if (!self->error || self->error == -ESTALE)
            self->error = dio_store_fetch(self->store, &link, &latest, NULL).fetched.failure.error;
    }
    dio_store_detach(self->store, &link);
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
            put_step(version, 4);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_NEW_DIRECTORY(any_range_is_checked_and_only_the_damaged_chunk_is_refused),
        IN_NEW_DIRECTORY(a_read_never_passes_from_one_version_to_the_next),
        IN_NEW_DIRECTORY(a_rank_is_one_clients_at_every_daemon_until_it_has_left_them_all),
        IN_NEW_DIRECTORY(a_daemon_that_was_stopped_in_the_middle_of_a_claim_holds_up_no_other),
        IN_NEW_DIRECTORY(a_log_without_times_of_birth_still_serves_readers_and_keep),
        IN_NEW_DIRECTORY(the_latest_step_is_remembered_until_a_directory_changes),
        IN_NEW_DIRECTORY(two_daemons_prune_at_once_and_a_step_may_come_back_from_an_archive),
        IN_NEW_DIRECTORY(
            readers_see_neither_damage_nor_a_gap_while_files_are_replaced_and_steps_pruned),
        IN_NEW_DIRECTORY(nor_do_they_when_the_files_lie_in_targets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

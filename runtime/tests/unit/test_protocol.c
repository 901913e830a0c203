/* The three state machines wired straight together, with a transcript of what they say. */
#include "core/client.h"
#include "core/destination.h"
#include "core/server.h"
#include "unit.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    BLOCK_BYTES = 100,
    CLIENTS = 2
};

/* A block that the destination has. */
struct block {
    struct dio_write write;
    struct dio_slot_ref slot;
    bool is_damaged;
};

static struct scratch {
    struct dio_server_config config;
    struct dio_client *clients[CLIENTS];
    struct dio_peer *peers[CLIENTS];
    struct dio_server *server;
    struct dio_destination *destination;
    struct dio_link link;
    struct {
        struct dio_server_action action;
        char text[16];
    } in_link[2 * DIO_ANNOUNCED_STREAMS_MAX];
    size_t in_link_count;
    uint64_t now_ns, blocks_sent, blocks_sent_at_commit[CLIENTS], commits, corrupt_block;
    bool frozen[CLIENTS];
    enum dio_job_type stalling; /* for the files whose names start with "stalled" */
    struct dio_job *stalled[DIO_JOBS_MAX];
    size_t stalled_count;
    char transcript[2048];
} scratch;

#define SAY(...)                                                                                   \
    snprintf(scratch.transcript + strlen(scratch.transcript),                                      \
             sizeof scratch.transcript - strlen(scratch.transcript), __VA_ARGS__)

static void set_up_as(struct dio_server_config config, uint64_t buffer_bytes)
{
    config.uplinks = 1;
    config.throttle.max_pulls = 16;
    scratch = (struct scratch){config, .stalling = DIO_JOB_TYPES};
    scratch.server = dio_server_create(&config);
    scratch.destination = dio_destination_create(0, DIO_JOBS_MAX);
    dio_destination_link_up(&scratch.link);
    dio_server_uplink_up(scratch.server, 0, 0);
    for (uint64_t i = 0; i < CLIENTS; i++) {
        scratch.clients[i] =
            dio_client_create(&(struct dio_client_config){.id = i, .buffer_bytes = buffer_bytes});
        scratch.peers[i] = dio_server_add_peer(
            scratch.server, &(struct dio_join){DIO_TIMEOUT_MAX_NS}, &scratch.clients[i]);
        dio_client_connected(scratch.clients[i], config.block_bytes, 0);
    }
}

static void set_up(enum dio_policy policy, uint32_t buffers, uint64_t buffer_bytes)
{
    set_up_as((struct dio_server_config){buffers, BLOCK_BYTES, .policy = policy}, buffer_bytes);
}

static void tear_down(void)
{
    for (size_t i = 0; i < CLIENTS; i++)
        dio_client_destroy(scratch.clients[i]);
    dio_server_destroy(scratch.server);
    dio_destination_destroy(scratch.destination);
}

static void note(const struct dio_message *message)
{
    if (message->type == DIO_OPEN)
        SAY("open %s epoch %u at %" PRIu64 ", ", message->text, message->stream.epoch,
            message->open.position);
    else if (message->type == DIO_EXTENT)
        SAY("request %" PRIu64 "+%u, ", message->extent.offset, message->extent.length);
    else if (message->type == DIO_COMMIT)
        SAY("commit %" PRIu64 ", ", message->commit.size_bytes);
    else if (message->type == DIO_ACK)
        SAY("ack %" PRIu64 ", ", message->ack.durable);
    else if (message->type == DIO_REWIND)
        SAY("rewind, ");
}

static bool run_client(size_t index)
{
    struct dio_client_action action;
    if (!dio_client_next_action(scratch.clients[index], &action, scratch.now_ns))
        return false;
    if (action.type == DIO_CLIENT_SEND) {
        note(&action.message);
        assert_int_equal(dio_server_receive(scratch.server, scratch.peers[index], &action.message,
                                            scratch.now_ns),
                         0);
    } else {
        SAY("result %d", action.outcome.error);
        scratch.blocks_sent_at_commit[index] = scratch.blocks_sent;
        scratch.commits++;
    }
    return true;
}

static void finish_job(struct dio_job *job)
{
    static const char *const names[DIO_JOB_TYPES] = {[DIO_JOB_CREATE] = "create, ",
                                                     [DIO_JOB_WRITE] = "write, ",
                                                     [DIO_JOB_SYNC] = "sync, ",
                                                     [DIO_JOB_SEAL] = "seal, ",
                                                     [DIO_JOB_PUBLISH] = "publish, "};
    SAY("%s", names[job->type] ? names[job->type] : "");
    if (job->type == DIO_JOB_WRITE && DIO_CONTAINER(job, struct block, write.job)->is_damaged)
        job->error = DIO_ERROR_DAMAGED;
    dio_destination_job_done(scratch.destination, job, 1);
}

static void run_destination(void)
{
    for (struct dio_job *job; (job = dio_destination_next_job(scratch.destination, 0));) {
        if (job->type == scratch.stalling && strncmp(job->file->name, "stalled", 7) == 0)
            scratch.stalled[scratch.stalled_count++] = job;
        else
            finish_job(job);
    }
    struct dio_link *link;
    struct dio_message reply;
    while (dio_destination_next_reply(scratch.destination, &link, &reply))
        dio_server_uplink_receive(scratch.server, 0, &reply, scratch.now_ns);
    for (struct dio_write *write; (write = dio_destination_next_spent(scratch.destination));) {
        struct block *block = DIO_CONTAINER(write, struct block, write);
        if (scratch.config.uplink_is_store[0])
            dio_server_send_done(scratch.server, block->slot, scratch.now_ns);
        free(block);
    }
}

static void end_stall(void)
{
    scratch.stalling = DIO_JOB_TYPES;
    while (scratch.stalled_count > 0)
        finish_job(scratch.stalled[--scratch.stalled_count]);
    run_destination();
}

static void store(const struct dio_server_action *action)
{
    struct block *block = action->message.type == DIO_EXTENT ? malloc(sizeof *block) : NULL;
    if (block)
        *block = (struct block){.slot = action->slot, scratch.blocks_sent == scratch.corrupt_block};
    assert_int_equal(dio_destination_receive(scratch.destination, &scratch.link, &action->message,
                                             block ? &block->write : NULL, NULL),
                     0);
    run_destination();
}

/* Pulls are instant. Blocks stay in the link until run lets them pass. */
static bool run_server(void)
{
    struct dio_server_action action;
    if (!dio_server_next_action(scratch.server, &action, scratch.now_ns))
        return false;
    struct dio_client **client = action.user;
    if (action.type == DIO_SERVER_PULL && !scratch.frozen[client - scratch.clients]) {
        dio_server_pull_done(scratch.server, action.slot, true, scratch.now_ns);
    } else if (action.type == DIO_SERVER_TELL && !scratch.frozen[client - scratch.clients]) {
        note(&action.message);
        assert_int_equal(dio_client_receive(*client, &action.message, scratch.now_ns), 0);
    } else if (action.type == DIO_SERVER_REOPEN_FABRIC) {
        dio_server_fabric_reopened(scratch.server, scratch.now_ns);
    } else if (action.type == DIO_SERVER_FORWARD) {
        scratch.in_link[scratch.in_link_count].action = action;
        snprintf(scratch.in_link[scratch.in_link_count++].text, 16, "%s",
                 action.message.text ? action.message.text : "");
    }
    return true;
}

static bool pass_first_in_link(void)
{
    struct dio_server_action action = scratch.in_link[0].action;
    action.message.text = scratch.in_link[0].text;
    bool is_block = action.message.type == DIO_EXTENT;
    scratch.blocks_sent += is_block;
    if (is_block && scratch.config.uplink_is_store[0] && scratch.config.is_paced)
        dio_server_send_crossed(scratch.server, action.slot);
    store(&action);
    if (is_block && !scratch.config.uplink_is_store[0])
        dio_server_send_done(scratch.server, action.slot, scratch.now_ns);
    memmove(scratch.in_link, scratch.in_link + 1,
            --scratch.in_link_count * sizeof *scratch.in_link);
    return true;
}

static void settle(void)
{
    while (run_client(0) || run_client(1) ||
           (scratch.in_link_count > 0 && scratch.in_link[0].action.message.type != DIO_EXTENT &&
            pass_first_in_link()) ||
           run_server())
        continue;
}

static void run(uint64_t blocks)
{
    for (settle(); blocks > 0 && scratch.in_link_count > 0; blocks--, settle()) {
        scratch.now_ns += DIO_MILLISECOND_NS;
        pass_first_in_link();
    }
}

static int try_write(struct dio_client *client, struct dio_client_stream *stream, uint64_t offset,
                     uint64_t size)
{
    for (struct dio_span span; size > 0; offset += span.size_bytes, size -= span.size_bytes) {
        int error = dio_client_reserve(client, stream, offset, size, &span, scratch.now_ns);
        if (error)
            return error;
        dio_client_filled(client, stream, span.size_bytes, DIO_NO_CHECKSUM, scratch.now_ns);
    }
    return 0;
}

static struct dio_client_stream *start(size_t index, const char *name, uint64_t size)
{
    struct dio_client_stream *stream;
    assert_int_equal(dio_client_open(scratch.clients[index], name, &stream), 0);
    assert_int_equal(try_write(scratch.clients[index], stream, 0, size), 0);
    return stream;
}

static void put(size_t index, const char *name, uint64_t size)
{
    dio_client_close(scratch.clients[index], start(index, name, size), scratch.now_ns);
}

TEST(a_stream_from_close_to_commit)
{
    set_up(DIO_POLICY_PRIORITY, 4, 1000);
    put(0, "restart", 150);
    run(UINT64_MAX);
    assert_string_equal(scratch.transcript,
                        "open restart epoch 0 at 0, commit 150, request 0+100, request 100+50, "
                        "create, write, sync, ack 100, write, sync, seal, publish, result 0");
    tear_down();
}

TEST(a_damaged_block_is_fetched_again_from_where_the_durable_bytes_end)
{
    set_up(DIO_POLICY_PRIORITY, 4, 1000);
    scratch.corrupt_block = 2;
    put(0, "restart", 150);
    run(UINT64_MAX);
    assert_non_null(strstr(
        scratch.transcript,
        "ack 100, write, rewind, open restart epoch 1 at 100, commit 150, request 100+50, "));
    assert_non_null(strstr(scratch.transcript, "seal, publish, result 0"));
    tear_down();
}

/* Returns how many blocks went out between the small stream's close and its commit. */
static uint64_t blocks_before_small_commit(enum dio_policy policy, uint32_t buffers)
{
    set_up(policy, buffers, 1000 * (uint64_t)BLOCK_BYTES);
    put(0, "large", 1000 * (uint64_t)BLOCK_BYTES); /* more than the window of requests */
    run(10);
    put(1, "small", 1);
    run(UINT64_MAX);
    assert_int_equal(scratch.commits, 2);
    tear_down();
    return scratch.blocks_sent_at_commit[1] - 10;
}

TEST(a_small_stream_overtakes_a_large_one_whatever_the_pool_unless_under_fifo)
{
    const uint32_t pools[] = {1, 2, 8, 2000};
    for (size_t i = 0; i < DIO_COUNT(pools); i++) {
        assert_in_range(blocks_before_small_commit(DIO_POLICY_PRIORITY, pools[i]), 1, 5);
        assert_in_range(blocks_before_small_commit(DIO_POLICY_ROUND_ROBIN, pools[i]), 1, 7);
        assert_int_equal(blocks_before_small_commit(DIO_POLICY_FIFO, pools[i]), 991);
    }
}

static size_t extents_in_link(void)
{
    size_t count = 0;
    for (size_t i = 0; i < scratch.in_link_count; i++)
        count += scratch.in_link[i].action.message.type == DIO_EXTENT;
    return count;
}

TEST(the_link_is_handed_two_blocks_or_as_many_short_extents_as_fill_one)
{
    const uint64_t sizes[] = {BLOCK_BYTES, BLOCK_BYTES / 10}, expected[] = {2, 11};
    for (size_t i = 0; i < DIO_COUNT(sizes); i++) {
        set_up(DIO_POLICY_FIFO, 20, 20 * BLOCK_BYTES);
        for (char name[] = "a"; name[0] < 'a' + 20; name[0]++)
            put(0, name, sizes[i]);
        settle();
        assert_int_equal(extents_in_link(), expected[i]);
        tear_down();
    }
}

static uint64_t buffers_in_use(void)
{
    return scratch.config.buffers - dio_server_read_stats(scratch.server, scratch.now_ns).empty;
}

static void start_stalling(enum dio_job_type type, struct dio_server_config config)
{
    set_up_as(config, 2000 * (uint64_t)config.block_bytes);
    scratch.stalling = type;
    put(0, "stalled", 200 * (uint64_t)config.block_bytes);
    run(UINT64_MAX);
}

/* Another client's file gets past, and the stalled ones go through in the end. */
static void expect_no_obstruction(uint64_t stalled_files)
{
    put(1, "other", 50 * (uint64_t)scratch.config.block_bytes);
    run(UINT64_MAX);
    assert_int_equal(scratch.commits, 1);
    end_stall();
    run(UINT64_MAX);
    assert_int_equal(scratch.commits, 1 + stalled_files);
    assert_int_equal(buffers_in_use(), 0);
    tear_down();
}

static struct dio_server_config store_with(uint32_t buffers)
{
    return (struct dio_server_config){buffers, BLOCK_BYTES, .uplink_is_store = {true}};
}

TEST(a_store_gets_two_blocks_of_a_file_until_that_is_created)
{
    for (int is_paced = 0; is_paced <= 1; is_paced++) {
        struct dio_server_config config = store_with(64);
        config.is_paced = is_paced;
        start_stalling(DIO_JOB_CREATE, config);
        assert_int_equal(buffers_in_use(), 2);
        expect_no_obstruction(1);
    }
}

TEST(a_receiver_gets_32_mib_of_a_file_until_that_is_created)
{
    const uint32_t block_mib[] = {1, 4, 64}, expected[] = {32, 8, 1};
    for (size_t i = 0; i < DIO_COUNT(block_mib); i++) {
        start_stalling(DIO_JOB_CREATE, (struct dio_server_config){64, block_mib[i] << 20});
        assert_int_equal(scratch.blocks_sent, expected[i]);
        assert_int_equal(buffers_in_use(), 0);
        expect_no_obstruction(1);
    }
}

TEST(a_file_whose_writes_stall_leaves_room_in_the_store_and_the_pool)
{
    const struct {
        uint32_t buffers, writing, in_use;
    } cases[] = {{8, 4, 7}, {64, 32, 56}, {128, DIO_WRITES_PER_FILE, 120}};
    for (size_t i = 0; i < DIO_COUNT(cases); i++) {
        start_stalling(DIO_JOB_WRITE, store_with(cases[i].buffers));
        assert_int_equal(scratch.blocks_sent, cases[i].writing);
        assert_int_equal(scratch.stalled_count, cases[i].writing);
        assert_int_equal(buffers_in_use(), cases[i].in_use);
        expect_no_obstruction(1);
    }
}

TEST(a_store_gets_as_many_blocks_as_it_can_write_at_once)
{
    set_up_as(store_with(1000), 2000 * BLOCK_BYTES);
    scratch.stalling = DIO_JOB_WRITE;
    for (char name[] = "stalled0"; name[7] < '8'; name[7]++)
        put(0, name, 30 * BLOCK_BYTES);
    run(UINT64_MAX);
    assert_int_equal(scratch.blocks_sent, DIO_JOBS_MAX);
    end_stall();
    run(UINT64_MAX);
    assert_int_equal(scratch.commits, 8);
    tear_down();
}

TEST(a_paced_store_has_two_blocks_on_the_wire_however_many_it_is_writing)
{
    struct dio_server_config config = store_with(64);
    config.is_paced = true;
    set_up_as(config, 2000 * BLOCK_BYTES);
    scratch.stalling = DIO_JOB_WRITE;
    put(0, "stalled", 200 * BLOCK_BYTES);
    run(10);
    assert_int_equal(scratch.stalled_count, 10);
    assert_int_equal(extents_in_link(), 2);
    end_stall();
    run(UINT64_MAX);
    assert_int_equal(scratch.commits, 1);
    tear_down();
}

TEST(a_stream_ends_without_waiting_for_its_writes)
{
    start_stalling(DIO_JOB_WRITE, store_with(64));
    dio_server_peer_lost(scratch.server, scratch.peers[0], scratch.now_ns);
    scratch.frozen[0] = true;
    run(UINT64_MAX);
    assert_int_equal(dio_server_read_stats(scratch.server, scratch.now_ns).streams, 0);
    assert_int_equal(buffers_in_use(), DIO_WRITES_PER_FILE);
    expect_no_obstruction(0);
}

TEST(a_new_file_is_created_while_writes_wait_for_their_turn)
{
    set_up(DIO_POLICY_FIFO, 64, 2000 * BLOCK_BYTES);
    scratch.stalling = DIO_JOB_WRITE;
    for (char name[] = "stalled0"; name[7] < '8'; name[7]++)
        put(0, name, 30 * BLOCK_BYTES);
    run(UINT64_MAX);
    assert_int_equal(scratch.stalled_count, DIO_JOBS_MAX);
    put(1, "new", 0);
    run(UINT64_MAX);
    assert_int_equal(scratch.commits, 0);
    finish_job(scratch.stalled[--scratch.stalled_count]);
    run_destination();
    run(UINT64_MAX);
    assert_int_equal(scratch.commits, 1);
    end_stall();
    run(UINT64_MAX);
    assert_int_equal(scratch.commits, 9);
    tear_down();
}

TEST(the_buffer_holds_its_size_in_payload_however_that_is_divided)
{
    set_up(DIO_POLICY_PRIORITY, 4, 250);
    struct dio_client *client = scratch.clients[0];
    struct dio_client_stream *streams[] = {start(0, "a", 1), start(0, "b", 9), start(0, "c", 40),
                                           start(0, "d", 50)};
    assert_false(dio_client_would_block(client, 150));
    assert_true(dio_client_would_block(client, 151));
    assert_int_equal(try_write(client, streams[0], 1, 150), 0);
    assert_int_equal(try_write(client, streams[1], 9, 1), -EAGAIN);

    run(UINT64_MAX); /* no stream is closed, yet the wait ends: partial blocks were sealed */
    assert_false(dio_client_would_block(client, 250));
    tear_down();
}

static void run_until_a_commit(void)
{
    run(UINT64_MAX);
    while (scratch.commits == 0 && scratch.now_ns < 2 * DIO_SECOND_NS) {
        scratch.now_ns = dio_server_deadline_ns(scratch.server);
        dio_server_tick(scratch.server, scratch.now_ns);
        run(UINT64_MAX);
    }
}

TEST(a_stopped_client_that_holds_the_whole_pool_loses_it)
{
    set_up(DIO_POLICY_FIFO, 2, 1000);
    scratch.frozen[0] = true;
    put(0, "stopped", 1000);
    run(UINT64_MAX);
    put(1, "alive", 1000);
    run(UINT64_MAX);
    assert_int_equal(scratch.commits, 0);
    run_until_a_commit();
    assert_int_equal(scratch.commits, 1);
    assert_int_equal(dio_server_read_stats(scratch.server, scratch.now_ns).fabric_reopens, 1);
    tear_down();
}

TEST(many_stopped_clients_cost_the_others_one_stall_between_them)
{
    set_up(DIO_POLICY_FIFO, 64, 1000);
    scratch.frozen[0] = true;
    for (uint64_t id = 100; id < 300; id++) {
        struct dio_peer *peer = dio_server_add_peer(
            scratch.server, &(struct dio_join){DIO_TIMEOUT_MAX_NS}, scratch.clients);
        struct dio_message open = {DIO_OPEN, {id}, "stopped", .open.block_bytes = BLOCK_BYTES};
        struct dio_message request = {DIO_EXTENT, {id}, .extent.length = 1};
        assert_int_equal(dio_server_receive(scratch.server, peer, &open, 0), 0);
        assert_int_equal(dio_server_receive(scratch.server, peer, &request, 0), 0);
    }
    put(1, "alive", 1000);
    run_until_a_commit();
    assert_in_range(scratch.now_ns, DIO_SECOND_NS, 3 * DIO_SECOND_NS / 2);
    tear_down();
}

TEST(more_streams_than_the_server_has_places_for_commit_even_under_one_name)
{
    set_up(DIO_POLICY_PRIORITY, 4, 100000);
    for (int i = 0; i < 3 * DIO_ANNOUNCED_STREAMS_MAX; i++)
        put(0, i % 3 ? "latest" : "other", 10);
    run(UINT64_MAX);
    assert_int_equal(scratch.commits, 3 * DIO_ANNOUNCED_STREAMS_MAX);
    tear_down();
}

static void start_communicating(bool phase_aware)
{
    set_up(DIO_POLICY_PRIORITY, 4, 1000);
    dio_server_set_throttle(scratch.server,
                            (struct dio_throttle){1, phase_aware, 10 * DIO_SECOND_NS});
    dio_client_set_phase(scratch.clients[0], true);
    assert_false(
        dio_client_has_work(scratch.clients[0])); /* with nothing to pull, nobody is told */
    put(0, "restart", 500);
    put(1, "other", 100);
    run(UINT64_MAX);
    assert_int_equal(scratch.blocks_sent, phase_aware ? 1 : 6);
}

static void expect_both_commits(void)
{
    run(UINT64_MAX);
    assert_int_equal(scratch.commits, 2);
    tear_down();
}

TEST(a_communicating_client_is_pulled_only_when_it_computes_waits_or_is_overdue)
{
    start_communicating(false);
    expect_both_commits();

    start_communicating(true);
    dio_client_set_phase(scratch.clients[0], false);
    expect_both_commits();

    start_communicating(true);
    dio_client_begin_wait(scratch.clients[0]);
    expect_both_commits();

    start_communicating(true);
    while (scratch.now_ns < 10 * DIO_SECOND_NS) {
        assert_int_equal(scratch.blocks_sent, 1);
        scratch.now_ns = dio_server_deadline_ns(scratch.server);
        dio_server_tick(scratch.server, scratch.now_ns);
        settle();
    }
    assert_int_equal(scratch.now_ns, 10 * DIO_SECOND_NS);
    expect_both_commits();
}

/* Answers every fetch at once, and ends no push. Returns how many have started. */
static uint32_t load_and_push(struct dio_slot_ref *last_pushed)
{
    uint32_t pushes = 0;
    struct dio_server_action action;
    while (dio_server_next_action(scratch.server, &action, scratch.now_ns)) {
        if (action.type == DIO_SERVER_FORWARD)
            scratch.in_link[scratch.in_link_count++].action.message =
                (struct dio_message){DIO_FETCHED, action.message.stream, .fetched.length = 1};
        if (action.type == DIO_SERVER_PUSH) {
            *last_pushed = action.slot;
            pushes++;
        }
    }
    for (size_t i = 0; i < scratch.in_link_count; i++)
        dio_server_uplink_receive(scratch.server, 0, &scratch.in_link[i].action.message,
                                  scratch.now_ns);
    scratch.in_link_count = 0;
    return pushes;
}

TEST(a_stopped_reader_costs_the_others_one_stall_and_one_buffer)
{
    set_up(DIO_POLICY_FIFO, 16, 1000);
    dio_server_set_throttle(scratch.server, (struct dio_throttle){.max_pulls = 1});
    for (uint64_t serial = 0; serial < 4; serial++) {
        struct dio_message fetch = {DIO_FETCH, {0, serial}, "a", .fetch.length = 1};
        assert_int_equal(dio_server_receive(scratch.server, scratch.peers[0], &fetch, 0), 0);
    }
    struct dio_slot_ref pushed = {0};
    uint32_t pushes = 0;
    while (scratch.now_ns < 5 * DIO_SECOND_NS) {
        pushes += load_and_push(&pushed);
        scratch.now_ns = dio_server_deadline_ns(scratch.server);
        dio_server_tick(scratch.server, scratch.now_ns);
    }
    assert_int_equal(pushes, 1);
    assert_int_equal(dio_server_read_stats(scratch.server, scratch.now_ns).empty, 15);

    dio_server_receive(scratch.server, scratch.peers[0], &(struct dio_message){DIO_HEARTBEAT},
                       scratch.now_ns);
    for (int turn = 0; turn < 8; turn++) {
        dio_server_pull_done(scratch.server, pushed, true, scratch.now_ns);
        load_and_push(&pushed);
    }
    assert_int_equal(dio_server_read_stats(scratch.server, scratch.now_ns).bytes_pushed, 4);
    tear_down();
}

TEST(a_reader_has_a_quarter_of_the_pool_loading_unless_the_uplink_is_paced)
{
    const struct {
        uint32_t buffers;
        bool is_paced;
        size_t loads;
    } cases[] = {{64, false, DIO_FETCH_WINDOW}, {32, false, 8}, {64, true, 4}};
    for (size_t i = 0; i < DIO_COUNT(cases); i++) {
        struct dio_server_config config = store_with(cases[i].buffers);
        config.is_paced = cases[i].is_paced;
        set_up_as(config, 1000);
        for (uint64_t serial = 0; serial < DIO_FETCH_WINDOW; serial++) {
            struct dio_message fetch = {DIO_FETCH, {0, serial}, "a", .fetch.length = 1};
            assert_int_equal(dio_server_receive(scratch.server, scratch.peers[0], &fetch, 0), 0);
        }
        while (run_server())
            continue;
        assert_int_equal(scratch.in_link_count, cases[i].loads);
        tear_down();
    }
}

static uint32_t uplink_by_depth(const void *context, const char *name)
{
    (void)context;
    return strchr(name, '/') != NULL;
}

TEST(a_question_about_a_series_goes_where_its_steps_do)
{
    const uint8_t kinds[] = {DIO_FETCH_SIZE, DIO_FETCH_LATEST_STEP, DIO_FETCH_JOIN_RUN};
    struct dio_server *server = dio_server_create(&(struct dio_server_config){
        4, BLOCK_BYTES, {16}, .uplinks = 2, .uplink_of = uplink_by_depth});
    struct dio_peer *peer = dio_server_add_peer(server, &(struct dio_join){0}, NULL);
    for (uint32_t uplink = 0; uplink < 2; uplink++)
        dio_server_uplink_up(server, uplink, 0);
    for (size_t i = 0; i < DIO_COUNT(kinds); i++) {
        struct dio_message fetch = {DIO_FETCH, {0, i}, "series", .fetch.kind = kinds[i]};
        struct dio_server_action action;
        assert_int_equal(dio_server_receive(server, peer, &fetch, 0), 0);
        assert_true(dio_server_next_action(server, &action, 0));
        assert_int_equal(action.type, DIO_SERVER_FORWARD);
        assert_int_equal(action.uplink, kinds[i] != DIO_FETCH_SIZE);
    }
    dio_server_destroy(server);
}

TEST(a_destination_checks_names_for_itself)
{
    set_up(DIO_POLICY_PRIORITY, 4, 1000);
    put(0, "../outside", 10);
    run(UINT64_MAX);
    assert_non_null(strstr(scratch.transcript, "result -22"));
    assert_null(strstr(scratch.transcript, "create"));
    tear_down();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_from_close_to_commit),
        cmocka_unit_test(a_damaged_block_is_fetched_again_from_where_the_durable_bytes_end),
        cmocka_unit_test(a_small_stream_overtakes_a_large_one_whatever_the_pool_unless_under_fifo),
        cmocka_unit_test(the_link_is_handed_two_blocks_or_as_many_short_extents_as_fill_one),
        cmocka_unit_test(a_store_gets_two_blocks_of_a_file_until_that_is_created),
        cmocka_unit_test(a_receiver_gets_32_mib_of_a_file_until_that_is_created),
        cmocka_unit_test(a_file_whose_writes_stall_leaves_room_in_the_store_and_the_pool),
        cmocka_unit_test(a_store_gets_as_many_blocks_as_it_can_write_at_once),
        cmocka_unit_test(a_paced_store_has_two_blocks_on_the_wire_however_many_it_is_writing),
        cmocka_unit_test(a_stream_ends_without_waiting_for_its_writes),
        cmocka_unit_test(a_new_file_is_created_while_writes_wait_for_their_turn),
        cmocka_unit_test(the_buffer_holds_its_size_in_payload_however_that_is_divided),
        cmocka_unit_test(a_stopped_client_that_holds_the_whole_pool_loses_it),
        cmocka_unit_test(many_stopped_clients_cost_the_others_one_stall_between_them),
        cmocka_unit_test(more_streams_than_the_server_has_places_for_commit_even_under_one_name),
        cmocka_unit_test(
            a_communicating_client_is_pulled_only_when_it_computes_waits_or_is_overdue),
        cmocka_unit_test(a_stopped_reader_costs_the_others_one_stall_and_one_buffer),
        cmocka_unit_test(a_reader_has_a_quarter_of_the_pool_loading_unless_the_uplink_is_paced),
        cmocka_unit_test(a_question_about_a_series_goes_where_its_steps_do),
        cmocka_unit_test(a_destination_checks_names_for_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

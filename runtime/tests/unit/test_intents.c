/* The intent log at its limits, and in the hands of a client that has gone wrong. The fault driver
 * checks what becomes of the streams. */
#include "base/checksum.h"
#include "core/intent_log.h"
#include "core/server.h"
#include "core/wire.h"
#include "unit.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    BLOCK_BYTES = 4096,
    TOKEN = 7,
};

static struct dio_client *client;
static struct dio_client_config config;
static struct dio_intent_log intents;

static void set_up(uint64_t buffer_bytes)
{
    config = (struct dio_client_config){.buffer_bytes = buffer_bytes, .timeout_ns = DIO_SECOND_NS};
    intents.size_bytes = dio_intent_log_bytes(buffer_bytes, BLOCK_BYTES);
    intents.memory = calloc(1, intents.size_bytes);
    client = dio_client_create(&config);
    dio_client_serve_in_place(client, &(struct dio_in_place_config){.log = intents});
    dio_client_connected(client, BLOCK_BYTES, 0);
    dio_intent_log_entrust(intents, TOKEN);
}

static void tear_down(void)
{
    dio_client_destroy(client);
    free(intents.memory);
}

static void put(const char *name, uint64_t size_bytes)
{
    struct dio_client_stream *stream;
    assert_int_equal(dio_client_open(client, name, &stream), 0);
    for (uint64_t done = 0; done < size_bytes;) {
        struct dio_span span;
        assert_int_equal(dio_client_reserve(client, stream, done, size_bytes - done, &span, 0), 0);
        uint64_t length = dio_min(span.size_bytes, span.room_bytes);
        done += length;
        dio_client_filled(client, stream, length, done, 0);
    }
    dio_client_close(client, stream, 0);
}

/* Answers up to `limit` of the client's messages, as a server would. */
static void serve(size_t limit)
{
    struct dio_client_action action;
    while (limit-- > 0 && dio_client_next_action(client, &action, 0)) {
        if (action.type == DIO_CLIENT_SEND && action.message.type == DIO_COMMIT)
            dio_client_receive(client, &(struct dio_message){DIO_RESULT, action.message.stream}, 0);
    }
}

static uint64_t used_bytes(void)
{
    return ((struct dio_intent_header *)intents.memory)->in_use / 2;
}

static uint32_t restored_streams(void)
{
    struct dio_client *restored;
    int error = dio_client_restore(intents, TOKEN, &config, BLOCK_BYTES, 0, &restored);
    if (error == -ENOENT)
        return 0;
    assert_int_equal(error, 0);
    uint32_t count = dio_client_unfinished_streams(restored);
    dio_client_destroy(restored);
    return count;
}

TEST(the_most_streams_with_the_longest_names_fit)
{
    set_up((uint64_t)DIO_UNFINISHED_STREAMS_MAX * 4 * BLOCK_BYTES);
    char name[DIO_NAME_MAX_BYTES + 1];
    for (int i = 0; i < DIO_UNFINISHED_STREAMS_MAX; i++) {
        snprintf(name, sizeof name, "%0*d", DIO_NAME_MAX_BYTES, i);
        put(name, 3 * BLOCK_BYTES + 1);
    }
    assert_int_equal(restored_streams(), DIO_UNFINISHED_STREAMS_MAX);
    serve(SIZE_MAX);
    assert_int_equal(restored_streams(), 0);
    tear_down();
}

TEST(the_log_follows_what_is_unfinished_and_not_what_was)
{
    set_up(DIO_MIB);
    uint64_t most_bytes = 0;
    for (int i = 0; i < 20000; i++) {
        put("checkpoint", 3 * BLOCK_BYTES);
        most_bytes = dio_max(most_bytes, used_bytes());
        serve(SIZE_MAX);
    }
    assert_in_range(most_bytes, 1, 256 * DIO_KIB);
    put("last", 1);
    assert_int_equal(restored_streams(), 1);
    tear_down();
}

static void put_a_few(void)
{
    for (int i = 0; i < 6; i++)
        put(i % 2 ? "a" : "b", (uint64_t)i * 3000);
    serve(8);
    dio_client_disconnected(client, 0);
}

TEST(any_flipped_bit_is_noticed)
{
    set_up(DIO_MIB);
    put_a_few();
    uint8_t *frames = dio_intent_half(intents, 0);
    assert_true(restored_streams() > 0 && used_bytes() > 1000);
    for (uint64_t bit = 0; bit < 8 * used_bytes(); bit++) {
        struct dio_client *restored;
        frames[bit / 8] ^= (uint8_t)(1 << bit % 8);
        assert_int_equal(dio_client_restore(intents, TOKEN, &config, BLOCK_BYTES, 0, &restored),
                         -EBADMSG);
        frames[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }
    tear_down();
}

/* Drops, repeats and alters frames, and gives them sound checksums. */
static uint64_t forge(uint8_t *forged, const uint8_t *frames, uint64_t size_bytes, uint64_t *seed)
{
    uint64_t forged_bytes = 0;
    for (uint64_t done = 0; done < size_bytes;) {
        struct dio_message message;
        size_t size = (size_t)dio_wire_decode(frames + done, size_bytes - done, &message);
        uint8_t *frame = memcpy(forged + forged_bytes, frames + done, size);
        if (random_below(seed, 20) == 0)
            frame[4 + random_below(seed, size - 12)] ^= (uint8_t)(1 << random_below(seed, 8));
        uint64_t checksum = dio_checksum(frame, size - 8);
        memcpy(frame + size - 8, &checksum, 8);
        forged_bytes += random_below(seed, 60) == 0 ? 0 : size;
        done += random_below(seed, 60) == 0 ? 0 : size;
    }
    return forged_bytes;
}

/* The destination takes every block and never answers, so each surrogate must time out. */
static void run_until_dropped(struct dio_server *server)
{
    for (uint64_t now_ns = 0;; now_ns = dio_server_deadline_ns(server)) {
        assert_true(now_ns < 10 * DIO_SECOND_NS);
        dio_server_tick(server, now_ns);
        for (struct dio_server_action action; dio_server_next_action(server, &action, now_ns);) {
            if (action.type == DIO_SERVER_DROP_PEER)
                return;
            if (action.type == DIO_SERVER_PULL)
                dio_server_pull_done(server, action.slot, true, now_ns);
        }
    }
}

TEST(a_forged_log_is_refused_or_comes_to_an_end)
{
    set_up(DIO_MIB);
    put_a_few();
    struct dio_intent_header *header = intents.memory;
    uint64_t seed = 1, size_bytes = used_bytes(), accepted = 0;
    for (int round = 0; round < 5000; round++) {
        header->in_use =
            2 * forge(dio_intent_half(intents, 1), dio_intent_half(intents, 0), size_bytes, &seed) +
            1;
        struct dio_server *server =
            dio_server_create(&(struct dio_server_config){4, BLOCK_BYTES, {4}, .uplinks = 1});
        dio_server_uplink_up(server, 0, 0);
        struct dio_peer *peer =
            dio_server_add_peer(server, &(struct dio_join){DIO_SECOND_NS}, NULL);
        int error =
            dio_server_peer_died(server, peer, &(struct dio_bequest){intents, TOKEN, DIO_MIB}, 0);
        if (!error)
            run_until_dropped(server);
        accepted += !error;
        dio_server_destroy(server);
    }
    assert_in_range(accepted, 500, 4500);
    tear_down();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_most_streams_with_the_longest_names_fit),
        cmocka_unit_test(the_log_follows_what_is_unfinished_and_not_what_was),
        cmocka_unit_test(any_flipped_bit_is_noticed),
        cmocka_unit_test(a_forged_log_is_refused_or_comes_to_an_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

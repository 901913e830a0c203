/* How many extents a client's core makes of appends to many streams, in a buffer of 32 blocks. */
#include "core/client.h"
#include "unit.h"

#include <errno.h>
#include <stdio.h>

#define BLOCK_BYTES DIO_MIB
#define BUFFER_BYTES (32 * DIO_MIB)

enum {
    APPEND_BYTES = 1000
};

/* With a server that acknowledges extents in the order of their requests. */
static struct application {
    struct dio_client *client;
    struct dio_client_stream *streams[DIO_OPEN_STREAMS_MAX];
    uint64_t offsets[DIO_OPEN_STREAMS_MAX];
    uint32_t retired[DIO_OPEN_STREAMS_MAX];
    struct {
        struct dio_stream_id id;
        size_t stream;
        uint64_t end;
    } requests[4 * DIO_REQUEST_WINDOW];
    uint64_t extents, acknowledged, waits;
} app;

static void set_up(size_t streams)
{
    app = (struct application){
        dio_client_create(&(struct dio_client_config){.buffer_bytes = BUFFER_BYTES})};
    dio_client_connected(app.client, BLOCK_BYTES, 0);
    for (size_t i = 0; i < streams; i++) {
        char name[24];
        snprintf(name, sizeof name, "%zu", i);
        assert_int_equal(dio_client_open(app.client, name, &app.streams[i]), 0);
    }
}

/* Returns false if there is nothing to acknowledge. */
static bool acknowledge_one(void)
{
    for (struct dio_client_action action; dio_client_next_action(app.client, &action, 0);) {
        if (action.message.type != DIO_EXTENT)
            continue;
        size_t place = app.extents++ % DIO_COUNT(app.requests), stream = 0;
        while (app.streams[stream] != action.stream)
            stream++;
        app.requests[place].id = action.message.stream;
        app.requests[place].stream = stream;
        app.requests[place].end = action.message.extent.position + action.message.extent.length;
    }
    if (app.acknowledged == app.extents)
        return false;
    size_t place = app.acknowledged++ % DIO_COUNT(app.requests);
    uint64_t end = app.requests[place].end;
    struct dio_message ack = {DIO_ACK, app.requests[place].id,
                              .ack = {end, end, ++app.retired[app.requests[place].stream]}};
    assert_int_equal(dio_client_receive(app.client, &ack, 0), 0);
    return true;
}

/* The server does no more than lets the write go on. */
static void append(size_t stream, uint64_t size)
{
    bool may_wait = dio_client_would_block(app.client, size);
    while (size > 0) {
        struct dio_span span;
        int error = dio_client_reserve(app.client, app.streams[stream], app.offsets[stream], size,
                                       &span, 0);
        if (error) {
            assert_true(error == -EAGAIN && may_wait && acknowledge_one());
            app.waits++;
            continue;
        }
        dio_client_filled(app.client, app.streams[stream], span.size_bytes, DIO_NO_CHECKSUM, 0);
        app.offsets[stream] += span.size_bytes;
        size -= span.size_bytes;
    }
}

struct pattern {
    size_t streams;
    bool one_is_busy; /* it gets all but one append in 16 */
    bool server_keeps_up;
};

static uint64_t count_extents(struct pattern pattern, uint64_t total_bytes)
{
    set_up(pattern.streams);
    for (uint64_t i = 0, turn = 0; i < total_bytes / APPEND_BYTES; i++) {
        append(pattern.one_is_busy && i % 16 ? 0 : turn++ % pattern.streams, APPEND_BYTES);
        while (pattern.server_keeps_up && acknowledge_one())
            continue;
    }
    while (acknowledge_one())
        continue;
    dio_client_destroy(app.client);
    return app.extents;
}

TEST(extents_grow_with_the_streams_and_not_with_the_appends)
{
    const size_t stream_counts[] = {2, 32, 33, 64, 256};
    const uint64_t buffers = 4;
    for (size_t i = 0; i < 4 * DIO_COUNT(stream_counts); i++) {
        struct pattern pattern = {stream_counts[i / 4], i & 1, i & 2};
        uint64_t extents = count_extents(pattern, buffers * BUFFER_BYTES);
        uint64_t per_stream = pattern.server_keeps_up ? 2 : 12; /* each time the buffer is filled */
        assert_in_range(extents, 1,
                        buffers * (BUFFER_BYTES / BLOCK_BYTES + per_stream * pattern.streams));
    }
}

TEST(appends_that_fit_in_the_buffer_never_wait)
{
    for (int one_is_busy = 0; one_is_busy < 2; one_is_busy++) {
        assert_in_range(count_extents((struct pattern){64, one_is_busy}, BUFFER_BYTES), 1, 12 * 64);
        assert_int_equal(app.waits, 0);
    }
}

TEST(a_long_write_waits_for_no_more_room_than_it_needs)
{
    set_up(2);
    append(0, BUFFER_BYTES + BLOCK_BYTES / 2);
    append(0, BLOCK_BYTES);
    append(1, BLOCK_BYTES / 2);
    append(1, BLOCK_BYTES + 1);
    assert_int_equal(app.acknowledged, 4);
    dio_client_destroy(app.client);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(extents_grow_with_the_streams_and_not_with_the_appends),
        cmocka_unit_test(appends_that_fit_in_the_buffer_never_wait),
        cmocka_unit_test(a_long_write_waits_for_no_more_room_than_it_needs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

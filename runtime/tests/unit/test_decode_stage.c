/* What a destination makes of chains and encoded blocks that no sound server would send. */
#include "common/decode_stage.h"
#include "unit.h"

#include <errno.h>
#include <semaphore.h>

static struct dio_store *store;
static struct dio_store_link uplink;
static struct dio_decode_stage decoder;
static struct dio_message replies[8];
static size_t reply_count;
static sem_t replied, released;

static void note_reply(struct dio_store_link *from, const struct dio_message *message)
{
    (void)from;
    replies[reply_count++ % DIO_COUNT(replies)] = *message;
    sem_post(&replied);
}

static void note_release(struct dio_payload *payload)
{
    (void)payload;
    sem_post(&released);
}

static int set_up(void **state)
{
    (void)state;
    store = dio_store_open(&(struct dio_store_config){0});
    uplink = (struct dio_store_link){note_reply};
    reply_count = 0;
    sem_init(&replied, 0, 0);
    sem_init(&released, 0, 0);
    dio_store_attach(store, &uplink);
    dio_decode_stage_open(&decoder, store, &uplink,
                          (struct dio_decode_stage_rules){.from_peer = true});
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    dio_decode_stage_close(&decoder);
    dio_store_detach(store, &uplink);
    dio_store_close(store);
    return 0;
}

static int announce(const char *chain, uint8_t encoders, uint8_t derivers)
{
    struct dio_message message = {DIO_OPERATORS, .text = chain,
                                  .operators = {DIO_OPERATORS_USE, encoders, derivers, 7}};
    return dio_decode_stage_submit(&decoder, &message, NULL);
}

/* The payload comes back whatever happens. */
static int send_block(uint8_t codec)
{
    uint8_t bytes[4096] = {0};
    struct dio_payload payload = {bytes, note_release};
    struct dio_message message = {
        DIO_EXTENT,
        {1, 1, 1},
        .extent = {.length = sizeof bytes, .encoded_length = 16, .codec = codec}};
    int error = dio_decode_stage_submit(&decoder, &message, &payload);
    sem_wait(&released);
    return error;
}

TEST(a_peer_picks_no_library_by_its_path_nor_more_than_fit)
{
    assert_int_equal(announce("./libdartio-shuffle.so", 1, 0), -EPROTO);
    assert_int_equal(announce("shuffle;lib/missing.so:a=b", 1, 2), -EPROTO);
    assert_int_equal(announce("a;b;c;d;e;f;g;h;i", 0, 0), -EPROTO);
    assert_int_equal(reply_count, 0);
}

TEST(a_block_may_name_only_the_decoders_that_are_loaded)
{
    assert_int_equal(send_block(1), -EPROTO);
    assert_int_equal(announce("shuffle;missing", 3, 0), 0);
    assert_int_equal(replies[0].verdict.failure.error, -ENOENT);
    assert_false(replies[0].verdict.decodes);
    assert_int_equal(send_block(2), -EPROTO);
    assert_int_equal(send_block(0x81), -EPROTO);
}

TEST(a_missing_service_is_reported_and_does_not_stop_the_encoding)
{
    assert_int_equal(announce("missing;shuffle", 2, 1), 0);
    assert_int_equal(replies[0].verdict.failure.error, -ENOENT);
    assert_int_equal(replies[0].verdict.serial, 7);
    assert_true(replies[0].verdict.decodes);
}

TEST(a_block_that_decodes_to_another_length_is_damaged_and_the_verdict_comes_first)
{
    struct dio_message open = {DIO_OPEN, {1, 1, 1}, "a", .open.block_bytes = 4096};
    assert_int_equal(announce("shuffle", 1, 0), 0);
    assert_int_equal(dio_decode_stage_submit(&decoder, &open, NULL), 0);
    sem_wait(&replied);
    sem_wait(&replied);
    assert_int_equal(replies[1].type, DIO_ACK);
    assert_int_equal(send_block(1), 0);
    sem_wait(&replied);
    sem_wait(&replied);
    assert_int_equal(replies[2].type, DIO_VERDICT);
    assert_false(replies[2].verdict.decodes);
    assert_int_equal(replies[3].type, DIO_REWIND);
    assert_int_equal(replies[3].failure.error, DIO_ERROR_DAMAGED);
}

#define ON_A_LINK(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_A_LINK(a_peer_picks_no_library_by_its_path_nor_more_than_fit),
        ON_A_LINK(a_block_may_name_only_the_decoders_that_are_loaded),
        ON_A_LINK(a_missing_service_is_reported_and_does_not_stop_the_encoding),
        ON_A_LINK(a_block_that_decodes_to_another_length_is_damaged_and_the_verdict_comes_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

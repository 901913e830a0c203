#include "base/checksum.h"
#include "core/name.h"
#include "core/wire.h"
#include "unit.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const struct dio_message request = {
    DIO_EXTENT,
    .stream = {0x1122334455667788, 2, 3},
    .extent = {.position = 4,
               .offset = 5,
               .checksum = 6,
               .address = 7,
               .key = 8,
               .age_ns = 9,
               .length = 10,
               .encoded_length = 10},
};

/* Released programs speak this. A change to a layout needs a new DIO_WIRE_VERSION. */
static size_t assert_layout(const struct dio_message *message, uint8_t *frame, const char *expected)
{
    char hex[2 * DIO_FRAME_MAX_BYTES + 1] = "";
    size_t size = dio_wire_encode(message, frame);
    for (size_t i = 0; i < size - 8; i++)
        snprintf(hex + 2 * i, 3, "%02x", frame[i]);
    assert_string_equal(hex, expected);
    return size;
}

static void assert_round_trip(const struct dio_message *message, const char *layout)
{
    uint8_t frame[DIO_FRAME_MAX_BYTES];
    struct dio_message decoded;
    size_t size = assert_layout(message, frame, layout);
    assert_int_equal(dio_wire_decode(frame, size, &decoded), size);
    assert_layout(&decoded, frame, layout);
}

TEST(a_request_to_send_has_the_documented_layout)
{
    uint8_t frame[DIO_FRAME_MAX_BYTES];
    size_t size = assert_layout(&request, frame,
                                "6000"
                                "9fff"
                                "0b00"
                                "8877665544332211"
                                "0200000000000000"
                                "03000000"
                                "0400000000000000"
                                "0500000000000000"
                                "0600000000000000"
                                "0700000000000000"
                                "0800000000000000"
                                "0900000000000000"
                                "0a000000"
                                "0a000000"
                                "00"
                                "00"
                                "00"
                                "0000"
                                "00");
    struct dio_message decoded;
    assert_int_equal(dio_wire_decode(frame, size, &decoded), size);
    assert_memory_equal(&decoded.extent, &request.extent, offsetof(struct dio_extent, direction));
}

TEST(an_open_names_its_writer_and_a_commit_only_the_end)
{
    const struct dio_message messages[] = {
        {DIO_OPEN,
         {1, 2, 3},
         "a",
         .open = {4, 5, 7, 4096, true, .writer = {8, 9, 10, true, 11, {12, 13}}}},
        {DIO_COMMIT, {1, 2, 3}, "a", .commit = {4, 5}},
    };
    const char *const layouts[] = {
        "6d0092ff0a00"
        "0100000000000000020000000000000003000000"
        "04000000000000000500000000000000"
        "0700000000100000"
        "010000000000"
        "0800000000000000090000000a000000010b00000000000000"
        "0c000000000000000d00000000000000"
        "01006100",
        "3600c9ff0c00"
        "0100000000000000020000000000000003000000"
        "04000000000000000500000000000000"
        "01006100",
    };
    for (size_t i = 0; i < DIO_COUNT(messages); i++)
        assert_round_trip(&messages[i], layouts[i]);
}

TEST(a_fetch_and_its_answer_keep_their_layouts)
{
    const struct dio_message messages[] = {
        {DIO_FETCH, {1, 2, 0}, "a", .fetch = {DIO_FETCH_BYTES, 3, 4, 5, 6, 7, 8, 9, 10, 11}},
        {DIO_FETCHED,
         {1, 2, 0},
         "a",
         .fetched = {{-ENOENT}, 3, 4, 5, 6, 7, 8, 9, 10, DIO_NEXT_DIED, true}},
        {DIO_FETCH,
         {1, 2, 0},
         "a",
         .fetch = {DIO_FETCH_NEXT_STEP, .at_most = 9, .follow = {3, 4, DIO_WRITERS_RUNNING}}},
    };
    const char *const layouts[] = {
        "690096ff1a00"
        "0100000000000000020000000000000000000000"
        "0003000000"
        "040000000000000005000000000000000600000000000000"
        "07000000000000000800000000000000"
        "09000000000000000a000000000000000b000000"
        "0000"
        "01006100",
        "5a00a5ff1b00"
        "0100000000000000020000000000000000000000"
        "020003000000"
        "040000000000000005000000000000000600000000000000"
        "070000000000000008000000"
        "090000000a0000000401"
        "01006100",
        "7b0084ff1a00"
        "0100000000000000020000000000000000000000"
        "0c00000000"
        "000000000000000000000000000000000000000000000000"
        "00000000000000000000000000000000"
        "0900000000000000000000000000000000000000"
        "0000"
        "030000000000000004000000000000000100"
        "01006100",
    };
    for (size_t i = 0; i < DIO_COUNT(messages); i++)
        assert_round_trip(&messages[i], layouts[i]);
}

static void reseal(uint8_t *frame, size_t size)
{
    uint64_t checksum = dio_checksum(frame, size - sizeof checksum);
    memcpy(frame + size - sizeof checksum, &checksum, sizeof checksum);
}

TEST(a_fetch_that_makes_no_sense_is_refused)
{
    const struct dio_fetch sound = {DIO_FETCH_BYTES, .length = 1};
    enum {
        KIND = 26,
        LENGTH = 27,
        OFFSET = 31
    };
    const struct {
        size_t place;
        uint8_t value;
        int result;
    } changes[] = {
        {LENGTH, 2, 0},
        {LENGTH, 0, -EPROTO},
        {LENGTH + 3, 0x40, -EPROTO},
        {KIND, DIO_FETCH_SIZE, -EPROTO},
        {KIND, DIO_FETCH_KINDS, -EPROTO},
        {OFFSET + 7, 0xff, -EPROTO},
    };
    for (size_t i = 0; i < DIO_COUNT(changes); i++) {
        uint8_t frame[DIO_FRAME_MAX_BYTES];
        struct dio_message message = {DIO_FETCH, .fetch = sound};
        size_t size = dio_wire_encode(&message, frame);
        frame[changes[i].place] = changes[i].value;
        reseal(frame, size);
        assert_int_equal(dio_wire_decode(frame, size, &message),
                         changes[i].result ? changes[i].result : (int)size);
    }
}

TEST(an_encoded_block_is_shorter_than_it_was_and_a_plain_one_is_not)
{
    enum {
        ENCODED_LENGTH = 78,
        CODEC = 84
    };
    const struct {
        uint8_t encoded_length, codec;
        bool sound;
    } cases[] = {{10, 0, true}, {9, 0x81, true}, {9, 0}, {11, 0}, {10, 1}, {11, 1}, {0, 1}};
    for (size_t i = 0; i < DIO_COUNT(cases); i++) {
        uint8_t frame[DIO_FRAME_MAX_BYTES];
        struct dio_message decoded;
        size_t size = dio_wire_encode(&request, frame);
        frame[ENCODED_LENGTH] = cases[i].encoded_length;
        frame[CODEC] = cases[i].codec;
        reseal(frame, size);
        assert_int_equal(dio_wire_decode(frame, size, &decoded),
                         cases[i].sound ? (int)size : -EPROTO);
    }
}

TEST(a_chain_and_its_verdict_keep_their_layouts)
{
    uint8_t frame[DIO_FRAME_MAX_BYTES];
    assert_layout(&(struct dio_message){DIO_OPERATORS, .text = "a", .operators = {1, 2, 3, 4}},
                  frame, "1900e6ff1c000102030400000001006100");
    assert_layout(&(struct dio_message){DIO_VERDICT, .text = "a", .verdict = {{-ENOENT}, 3, true}},
                  frame, "1900e6ff1d000200030000000101006100");
}

TEST(a_part_of_a_frame_waits_and_any_flipped_bit_is_refused_at_once)
{
    uint8_t frame[DIO_FRAME_MAX_BYTES];
    size_t size = dio_wire_encode(&request, frame);
    struct dio_message decoded;
    for (size_t part = 0; part < size; part++)
        assert_int_equal(dio_wire_decode(frame, part, &decoded), 0);
    for (size_t bit = 0; bit < 8 * size; bit++) {
        frame[bit / 8] ^= (uint8_t)(1 << bit % 8);
        assert_int_equal(dio_wire_decode(frame, size, &decoded), -EPROTO);
        frame[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }
}

TEST(the_longest_text_fits_with_every_kind_of_message)
{
    char text[2 * DIO_NAME_MAX_BYTES] = "";
    memset(text, 'x', sizeof text - 1);
    struct dio_message messages[] = {
        {DIO_STATUS, .text = text, .status = {.report.block_bytes = 4096, .throttle.max_pulls = 1}},
        {DIO_OPEN, .text = text, .open.block_bytes = 4096},
        {DIO_WELCOME, .text = text, .welcome = {4096, {DIO_FABRIC_ADDRESS_MAX_BYTES}}},
        {DIO_RESULT, .text = text, .failure.error = -ENOSPC},
        {DIO_FETCH, .text = text, .fetch.kind = DIO_FETCH_SIZE},
        {DIO_FETCHED, .text = text, .fetched.failure.error = -ENOENT},
    };
    for (size_t i = 0; i < DIO_COUNT(messages); i++) {
        uint8_t frame[DIO_FRAME_MAX_BYTES];
        struct dio_message decoded;
        size_t size = dio_wire_encode(&messages[i], frame);
        assert_int_equal(dio_wire_decode(frame, size, &decoded), size);
        assert_int_equal(strlen(decoded.text), DIO_NAME_MAX_BYTES);
    }
}

TEST(one_file_has_one_name)
{
    const char *const cases[][2] = {
        {"a", "a"},       {"./a", "a"},   {"a//b/./c", "a/b/c"},
        {"a..b", "a..b"}, {"...", "..."}, {".hidden/é b", ".hidden/é b"},
    };
    for (size_t i = 0; i < DIO_COUNT(cases); i++) {
        char normal[DIO_NAME_MAX_BYTES + 1];
        const char *reason;
        assert_int_equal(dio_name_normalize(cases[i][0], normal, &reason), 0);
        assert_string_equal(normal, cases[i][1]);
        assert_int_equal(dio_name_is_normal(cases[i][0]), strcmp(cases[i][0], normal) == 0);
    }
}

TEST(no_name_leaves_the_destination_or_enters_its_bookkeeping)
{
    const char *const names[] = {"",          "/etc/passwd", "..",          "../a",
                                 "a/../../b", "a/..",        "a/",          "a/.",
                                 ".",         ".dartio/x",   "./.dartio/x", "a/.dartio-1.partial"};
    for (size_t i = 0; i < DIO_COUNT(names); i++) {
        char normal[DIO_NAME_MAX_BYTES + 1];
        const char *reason;
        assert_int_equal(dio_name_normalize(names[i], normal, &reason), -EINVAL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_to_send_has_the_documented_layout),
        cmocka_unit_test(an_open_names_its_writer_and_a_commit_only_the_end),
        cmocka_unit_test(a_fetch_and_its_answer_keep_their_layouts),
        cmocka_unit_test(a_fetch_that_makes_no_sense_is_refused),
        cmocka_unit_test(an_encoded_block_is_shorter_than_it_was_and_a_plain_one_is_not),
        cmocka_unit_test(a_chain_and_its_verdict_keep_their_layouts),
        cmocka_unit_test(a_part_of_a_frame_waits_and_any_flipped_bit_is_refused_at_once),
        cmocka_unit_test(the_longest_text_fits_with_every_kind_of_message),
        cmocka_unit_test(one_file_has_one_name),
        cmocka_unit_test(no_name_leaves_the_destination_or_enters_its_bookkeeping),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

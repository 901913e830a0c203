#include "base/error.h"
#include "base/units.h"
#include "net/contact.h"
#include "unit.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static enum dio_quantity kind_called(const char *name)
{
    static const char *const names[] = {
        [DIO_QUANTITY_COUNT] = "count",
        [DIO_QUANTITY_BYTES] = "size",
        [DIO_QUANTITY_BYTES_PER_S] = "rate",
        [DIO_QUANTITY_NANOSECONDS] = "duration",
        [DIO_QUANTITY_PARTS_PER_MILLION] = "percent",
    };
    size_t kind = 0;
    while (strcmp(names[kind], name) != 0)
        assert_true(++kind < DIO_COUNT(names));
    return (enum dio_quantity)kind;
}

/* One row of quantities.tsv. */
static void check_vector(char *row)
{
    enum dio_quantity kind = kind_called(strsep(&row, "\t"));
    const char *text = strsep(&row, "\t");
    const char *outcome = strsep(&row, "\t");
    assert_non_null(row);
    uint64_t value = UINT64_MAX;
    bool is_read = dio_parse_quantity(text, kind, &value);
    if (is_read != (strcmp(outcome, "both") == 0))
        fail_msg("'%s' is %s", text, is_read ? "accepted" : "refused");
    if (is_read && value != strtoull(row, NULL, 10))
        fail_msg("'%s' is read as %" PRIu64, text, value);
}

TEST(quantities_are_read_as_typed_and_doubtful_ones_refused)
{
    FILE *vectors = fopen(QUANTITIES_TSV, "re");
    assert_non_null(vectors);
    size_t count = 0;
    for (char row[256]; fgets(row, sizeof row, vectors);) {
        if (row[0] != '#') {
            check_vector(row);
            count++;
        }
    }
    fclose(vectors);
    assert_true(count > 0);
}
#define SECRET "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"

static int parse(const char *text, struct dio_contact *contact)
{
    return dio_contact_parse(text, strlen(text), DIO_ROLE_RECEIVER, contact);
}

TEST(a_contact_file_survives_being_pasted_on_windows)
{
    struct dio_contact contact;
    assert_int_equal(parse("\xef\xbb\xbf"
                           "dartio-contact 1\r\n\r\n  role\treceiver \r\n# copied\r\n"
                           "identity 00000000000000ff\r\nsecret " SECRET "\r\naddress [::1]:4000",
                           &contact),
                     0);
    assert_int_equal(contact.credentials.identity, 255);
    assert_int_equal(contact.credentials.secret[31], 31);
    assert_string_equal(contact.addresses[0].text, "[::1]:4000");
    dio_contact_free(&contact);
}

TEST(a_wrong_contact_file_is_called_by_its_name)
{
    const char *const cases[][2] = {
        {"clients: 4\n", "not a dartio contact file"},
        {"dartio-contact 2\n", "newer"},
        {"dartio-contact 1\nrole server\n", "a server's, not a receiver's"},
        {"dartio-contact 1\nsecret 0001\n", "64 hex digits"},
        {"dartio-contact 1\naddress host\n", "HOST:PORT"},
        {"dartio-contact 1\nrole receiver\nsecret " SECRET "\n", "lacks"},
    };
    for (size_t i = 0; i < DIO_COUNT(cases); i++) {
        struct dio_contact contact;
        assert_int_equal(parse(cases[i][0], &contact), -EINVAL);
        assert_non_null(strstr(dio_error_text(), cases[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantities_are_read_as_typed_and_doubtful_ones_refused),
        cmocka_unit_test(a_contact_file_survives_being_pasted_on_windows),
        cmocka_unit_test(a_wrong_contact_file_is_called_by_its_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

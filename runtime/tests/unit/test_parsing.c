#include "base/error.h"
#include "base/units.h"
#include "net/contact.h"
#include "unit.h"

#include <errno.h>
#include <string.h>

struct example {
    const char *text;
    enum dio_quantity kind;
    uint64_t value;
};

TEST(quantities_are_read_as_people_type_them)
{
    const struct example examples[] = {
        {"40MB", DIO_QUANTITY_BYTES, 40000000},
        {" 40 MB", DIO_QUANTITY_BYTES, 40000000},
        {"40mb", DIO_QUANTITY_BYTES, 40000000},
        {"64MiB", DIO_QUANTITY_BYTES, 64 << 20},
        {"1.5kB", DIO_QUANTITY_BYTES, 1500},
        {"10KB", DIO_QUANTITY_BYTES, 10000},
        {"4294967297B", DIO_QUANTITY_BYTES, 4294967297},
        {"0B", DIO_QUANTITY_BYTES, 0},
        {"5 Gb/s", DIO_QUANTITY_BYTES_PER_S, 625000000},
        {"5.01Gbps", DIO_QUANTITY_BYTES_PER_S, 626250000},
        {"2 Gbit/s", DIO_QUANTITY_BYTES_PER_S, 250000000},
        {"1.1 GB/s", DIO_QUANTITY_BYTES_PER_S, 1100000000},
        {"8s", DIO_QUANTITY_NANOSECONDS, 8000000000},
        {"2 min", DIO_QUANTITY_NANOSECONDS, 120000000000},
        {"5 µs", DIO_QUANTITY_NANOSECONDS, 5000},
        {"0.034sec", DIO_QUANTITY_NANOSECONDS, 34000000},
        {"1e5", DIO_QUANTITY_COUNT, 100000},
        {"100_000", DIO_QUANTITY_COUNT, 100000},
        {"2.5%", DIO_QUANTITY_PARTS_PER_MILLION, 25000},
    };
    for (size_t i = 0; i < DIO_COUNT(examples); i++) {
        uint64_t value = UINT64_MAX;
        assert_true(dio_parse_quantity(examples[i].text, examples[i].kind, &value));
        assert_int_equal(value, examples[i].value);
    }
}

TEST(doubtful_quantities_are_refused)
{
    const struct example examples[] = {
        {"40", DIO_QUANTITY_BYTES},
        {"40M", DIO_QUANTITY_BYTES},
        {"40 Mb", DIO_QUANTITY_BYTES},
        {"-1B", DIO_QUANTITY_BYTES},
        {"1e30TB", DIO_QUANTITY_BYTES},
        {"MB", DIO_QUANTITY_BYTES},
        {"5gb/s", DIO_QUANTITY_BYTES_PER_S},
        {"5kb/s/s", DIO_QUANTITY_BYTES_PER_S},
        {"5GB", DIO_QUANTITY_BYTES_PER_S},
        {"60", DIO_QUANTITY_NANOSECONDS},
        {"1,5s", DIO_QUANTITY_NANOSECONDS},
        {"1.5", DIO_QUANTITY_COUNT},
        {"", DIO_QUANTITY_COUNT},
        {"1e", DIO_QUANTITY_COUNT},
    };
    for (size_t i = 0; i < DIO_COUNT(examples); i++)
        assert_false(dio_parse_quantity(examples[i].text, examples[i].kind, &(uint64_t){0}));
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
        cmocka_unit_test(quantities_are_read_as_people_type_them),
        cmocka_unit_test(doubtful_quantities_are_refused),
        cmocka_unit_test(a_contact_file_survives_being_pasted_on_windows),
        cmocka_unit_test(a_wrong_contact_file_is_called_by_its_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

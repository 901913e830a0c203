#include "base/copy.h"
#include "unit.h"

#include <string.h>

TEST(any_length_at_any_alignment_is_copied_and_hashed_and_nothing_beside_it)
{
    static uint8_t from[16384], to[16384], expected[16384];
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof from; i++)
        from[i] = (uint8_t)(1 + random_below(&seed, 255));
    for (int round = 0; round < 20000; round++) {
        const uint8_t *source = from + random_below(&seed, 64);
        size_t start = random_below(&seed, 65);
        size_t size = 4096 * random_below(&seed, 4) + random_below(&seed, 300);
        size_t first_size = round % 2 ? random_below(&seed, size + 1) : 0;
        memset(to, 0, sizeof to);
        memset(expected, 0, sizeof expected);
        memcpy(expected + start, source, size);
        struct dio_hasher hasher;
        dio_hasher_reset(&hasher);
        dio_copy_and_hash(to + start, source, first_size, &hasher);
        dio_copy_and_hash(to + start + first_size, source + first_size, size - first_size, &hasher);
        assert_true(memcmp(to, expected, sizeof to) == 0);
        assert_int_equal(dio_hasher_checksum(&hasher), dio_checksum(source, size));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_length_at_any_alignment_is_copied_and_hashed_and_nothing_beside_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

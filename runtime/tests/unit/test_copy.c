#include "base/copy.h"
#include "unit.h"

#include <string.h>

TEST(any_length_at_any_alignment_is_copied_and_nothing_beside_it)
{
    uint8_t from[512], to[512], expected[512];
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof from; i++)
        from[i] = (uint8_t)(1 + random_below(&seed, 255));
    for (size_t start = 0; start < 65; start++) {
        for (size_t size = 0; size < 260; size++) {
            const uint8_t *source = from + random_below(&seed, 64);
            memset(to, 0, sizeof to);
            memset(expected, 0, sizeof expected);
            memcpy(expected + start, source, size);
            dio_copy_past_cache(to + start, source, size);
            assert_memory_equal(to, expected, sizeof to);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_length_at_any_alignment_is_copied_and_nothing_beside_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "base/checksum.h"
#include "base/system.h"
#include "store/chunks.h"
#include "unit.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    CHUNK_BYTES = 4096,
    CHUNKS = 8
};

static uint8_t contents[CHUNKS * CHUNK_BYTES];

static void write_extent(int fd, struct dio_chunks *chunks, uint64_t offset, uint32_t length,
                         uint64_t *seed)
{
    for (uint32_t i = 0; i < length; i++)
        contents[offset + i] = (uint8_t)random_below(seed, 256);
    assert_int_equal(dio_write_at(fd, contents + offset, length, offset), 0);
    dio_chunks_note(chunks,
                    &(struct dio_extent){.offset = offset,
                                         .length = length,
                                         .checksum = dio_checksum(contents + offset, length)});
}

static void expect_true_checksums(struct dio_chunks *chunks, int fd, uint64_t size)
{
    atomic_uint_fast64_t chunks_read = 0;
    assert_int_equal(dio_chunks_finish(chunks, fd, size, &chunks_read), 0);
    assert_int_equal(chunks->count, (size + CHUNK_BYTES - 1) / CHUNK_BYTES);
    for (uint64_t i = 0; i < chunks->count; i++)
        assert_int_equal(
            chunks->checksums[i],
            dio_checksum(contents + i * CHUNK_BYTES, dio_min(CHUNK_BYTES, size - i * CHUNK_BYTES)));
    dio_chunks_free(chunks);
}

TEST(checksums_describe_the_final_file_after_any_patches_holes_and_takeovers)
{
    for (uint64_t run = 0; run < 500; run++) {
        uint64_t seed = run, size = 0, former_end = 0;
        int fd = memfd_create("partial", 0);
        struct dio_chunks chunks = {.chunk_bytes = CHUNK_BYTES};
        memset(contents, 0, sizeof contents);
        for (uint64_t left = random_below(&seed, 12); left > 0; left--) {
            uint64_t offset = random_below(&seed, CHUNKS - 1) * CHUNK_BYTES;
            offset += random_below(&seed, 3) ? 0 : random_below(&seed, CHUNK_BYTES);
            uint32_t length =
                CHUNK_BYTES -
                (random_below(&seed, 2) ? 0 : (uint32_t)random_below(&seed, CHUNK_BYTES));
            write_extent(fd, &chunks, offset, length, &seed);
            size = dio_max(size, offset + length);
            former_end = random_below(&seed, 2) ? offset + length : former_end;

            if (random_below(&seed, 10) == 0)
                dio_chunks_free(&chunks); /* a new epoch starts out knowing nothing */
        }
        size = random_below(&seed, 2) ? former_end : size; /* a stream may end with a truncation */
        assert_int_equal(ftruncate(fd, (off_t)size), 0);
        expect_true_checksums(&chunks, fd, size);
        close(fd);
    }
}

TEST(a_file_written_from_start_to_end_is_not_read_back)
{
    uint64_t seed = 1;
    int fd = memfd_create("partial", 0);
    struct dio_chunks chunks = {.chunk_bytes = CHUNK_BYTES};
    write_extent(fd, &chunks, 0, CHUNK_BYTES, &seed);
    write_extent(fd, &chunks, CHUNK_BYTES, 100, &seed);
    close(fd);
    expect_true_checksums(&chunks, -1, CHUNK_BYTES + 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(checksums_describe_the_final_file_after_any_patches_holes_and_takeovers),
        cmocka_unit_test(a_file_written_from_start_to_end_is_not_read_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

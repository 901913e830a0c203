#include "workload/contents.h"

#include "base/error.h"
#include "core/jitter.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* A prime, so that no block size and no truncated offset lines up with the repetition. A block
     * from another place or file passes for the right one once in this many times. */
    PERIOD_BYTES = 4194301,
    PIECE_MAX_BYTES = 64 << 20,
    RUN_BYTES = 2048, /* each block has random bytes, by which a misplaced one is found out */
};

static void fill_period(uint8_t *bytes, uint64_t random_ppm)
{
    uint64_t random_bytes = dio_max(sizeof(uint64_t), RUN_BYTES * random_ppm / 1000000);
    uint64_t word = 0;
    for (size_t i = 0; i < PERIOD_BYTES; i++, word >>= 8) {
        if (i % sizeof word == 0)
            word = dio_mix(0, i);
        bytes[i] = i % RUN_BYTES < random_bytes ? (uint8_t)word : 0;
    }
}

int contents_init(struct contents *contents, const struct plan *plan)
{
    contents->piece_max_bytes = dio_min(plan_largest_file_bytes(plan), PIECE_MAX_BYTES);
    size_t size_bytes = PERIOD_BYTES + contents->piece_max_bytes;
    contents->bytes = malloc(size_bytes);
    if (!contents->bytes)
        return dio_fail(-ENOMEM, "no memory for the files' contents");
    fill_period(contents->bytes, plan->random_ppm);
    for (size_t start = PERIOD_BYTES; start < size_bytes; start += PERIOD_BYTES)
        memcpy(contents->bytes + start, contents->bytes, dio_min(PERIOD_BYTES, size_bytes - start));
    return 0;
}

void contents_free(struct contents *contents)
{
    free(contents->bytes);
}

struct piece contents_piece(const struct contents *contents, const struct file *file,
                            uint64_t offset)
{
    return (struct piece){
        .bytes = contents->bytes + (file->identity % PERIOD_BYTES + offset) % PERIOD_BYTES,
        .size_bytes = dio_min(file->size_bytes - offset, contents->piece_max_bytes),
    };
}

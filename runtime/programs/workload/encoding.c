#include "workload/encoding.h"

#include "base/clock.h"
#include "base/error.h"
#include "pipeline/codecs.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BLOCK_BYTES = 1 << 20, /* a server's default */
    BLOCKS_MAX = 128,      /* spread evenly over a larger sample */
};

struct totals {
    uint64_t input_bytes, output_bytes, elapsed_ns;
};

static int encode_block(const struct dio_codecs *codecs, struct dio_scratch *scratch, int sample,
                        uint64_t offset, struct totals *totals)
{
    static uint8_t bytes[BLOCK_BYTES];
    ssize_t count = pread(sample, bytes, sizeof bytes, (off_t)offset);
    if (count < 0)
        return dio_fail_errno("cannot read the sample");
    struct dio_block block = {bytes, (uint32_t)count};
    totals->input_bytes += block.length;
    uint64_t start_ns = dio_now_ns();
    int error = dio_encode(codecs, scratch, &block);
    totals->elapsed_ns += dio_now_ns() - start_ns;
    totals->output_bytes += block.length;
    return error;
}

static int encode_sample(const struct dio_operator *codec, int sample)
{
    struct stat status;
    if (fstat(sample, &status) != 0)
        return dio_fail_errno("cannot read the sample");
    uint64_t blocks = ((uint64_t)status.st_size + BLOCK_BYTES - 1) / BLOCK_BYTES;
    uint64_t taken = dio_min(blocks, BLOCKS_MAX);
    struct totals warm_up = {0}, totals = {0}; /* a worker has its memory before the next block */
    struct dio_codecs codecs = {{codec}};
    struct dio_scratch scratch = {0};
    int error = encode_block(&codecs, &scratch, sample, 0, &warm_up);
    for (uint64_t i = 0; !error && i < taken; i++)
        error = encode_block(&codecs, &scratch, sample, i * blocks / taken * BLOCK_BYTES, &totals);
    dio_scratch_free(&scratch);
    if (!error)
        printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", totals.input_bytes, totals.output_bytes,
               totals.elapsed_ns);
    return error;
}

static int encode_file(const struct dio_chain *chain, const char *path)
{
    if (chain->count != 1 || !chain->operators[0].hooks->encode)
        return dio_fail(-EINVAL, "--codec takes one operator that encodes, like zstd");
    int sample = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (sample < 0)
        return dio_fail_errno("cannot open %s", path);
    int error = encode_sample(&chain->operators[0], sample);
    close(sample);
    return error;
}

int encoding_measure(const char *operator_text, const char *sample_path)
{
    struct dio_chain *chain;
    int error = dio_chain_load(operator_text, (struct dio_chain_rules){0}, &chain);
    if (error)
        return error;
    error = encode_file(chain, sample_path);
    dio_chain_free(chain);
    return error;
}

/* What is in the files, and how a delivery is checked. */
#include "contender.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define WORD_BYTES sizeof(uint64_t)
#define SHIFT_BYTES 64 /* a cache line, so that every file is aligned alike */

static double (*chosen_field)(uint64_t cell);

void payload_use_field(double (*field)(uint64_t cell))
{
    chosen_field = field;
}

struct shape payload_shape(const struct job *job)
{
    struct shape shape = {{job->file_bytes / WORD_BYTES, 1, 1}};
    for (int dim = 2; dim > 0; dim--) {
        for (; shape.sizes[dim] < 256 && shape.sizes[0] % 2 == 0; shape.sizes[0] /= 2)
            shape.sizes[dim] *= 2;
    }
    return shape;
}

uint64_t payload_start(uint64_t file)
{
    return file * SHIFT_BYTES;
}

uint64_t payload_span_bytes(const struct job *job)
{
    return payload_start(job_files(job)) + job->file_bytes;
}

static uint64_t word_at(uint64_t file, uint64_t offset)
{
    uint64_t place = payload_start(file) + offset, word;
    if (!chosen_field)
        return (place + 1) * 0x9e3779b97f4a7c15; /* odd, so it maps no two places to one word */
    memcpy(&word, &(double){chosen_field(place / WORD_BYTES)}, WORD_BYTES);
    return word;
}

void payload_fill(uint8_t *bytes, uint64_t file, uint64_t size_bytes)
{
    for (uint64_t offset = 0; offset < size_bytes; offset += WORD_BYTES)
        memcpy(bytes + offset, &(uint64_t){word_at(file, offset)}, WORD_BYTES);
}

void payload_check(const uint8_t *bytes, uint64_t file, uint64_t offset, uint64_t size_bytes)
{
    for (uint64_t i = 0; i < size_bytes; i += WORD_BYTES) {
        if (memcmp(bytes + i, &(uint64_t){word_at(file, offset + i)}, WORD_BYTES) != 0)
            fail("file %" PRIu64 " was delivered wrong at byte %" PRIu64, file, offset + i);
    }
}

void payload_spot_check(const uint8_t *bytes, uint64_t file, uint64_t offset, uint64_t size_bytes)
{
    for (uint64_t first = 0; first < size_bytes; first += BLOCK_BYTES) {
        uint64_t last = dio_min(first + BLOCK_BYTES, size_bytes) - WORD_BYTES;
        payload_check(bytes + first, file, offset + first, WORD_BYTES);
        payload_check(bytes + last, file, offset + last, WORD_BYTES);
    }
}

void payload_check_size(const struct job *job, uint64_t file, uint64_t size_bytes)
{
    if (size_bytes != job->file_bytes)
        fail("file %" PRIu64 " was delivered with %" PRIu64 " bytes", file, size_bytes);
}

static void verify_file(const struct job *job, uint64_t file)
{
    struct path path = file_path(job, file, "");
    struct stat status = {0};
    int fd = open(path.text, O_RDONLY);
    require(fd >= 0 && fstat(fd, &status) == 0, path.text);
    payload_check_size(job, file, (uint64_t)status.st_size);
    uint8_t *bytes = mmap(NULL, job->file_bytes, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0);
    require(bytes != MAP_FAILED, path.text);
    payload_check(bytes, file, 0, job->file_bytes);
    munmap(bytes, job->file_bytes);
    close(fd);
}

void payload_verify_files(const struct job *job)
{
    for (uint64_t file = 0; file < job_files(job); file++)
        verify_file(job, file);
}

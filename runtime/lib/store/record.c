#include "store/record.h"

#include "base/checksum.h"
#include "base/clock.h"
#include "base/daemon.h"
#include "base/system.h"
#include "core/packer.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MAGIC_TEXT "DREC"

enum {
    MAGIC = 0x43455244, /* MAGIC_TEXT */
    VERSION = 1,
    HEADER_BYTES = 32,
    FIXED_MAX_BYTES = 256,
    CHECKSUM_BYTES = 8,
};

static void pack_header(struct dio_packer *packer, uint32_t *size, struct dio_record *record)
{
    uint32_t magic = MAGIC;
    uint16_t version = VERSION, type = (uint16_t)record->type;
    dio_pack_u32(packer, &magic);
    dio_pack_u16(packer, &version);
    dio_pack_u16(packer, &type);
    dio_pack_u32(packer, size);
    dio_pack_u64(packer, &record->stream.client);
    dio_pack_u64(packer, &record->stream.serial);
    dio_pack_u32(packer, &record->stream.epoch);
    dio_pack_require(packer, magic == MAGIC && version == VERSION);
    record->type = (enum dio_record_type)type;
}

static void pack_chunks(struct dio_packer *packer, struct dio_record *record)
{
    dio_pack_u64(packer, &record->chunk_bytes);
    dio_pack_u64(packer, &record->chunk_count);
    if (packer->output) {
        for (uint64_t i = 0; i < record->chunk_count; i++)
            dio_pack_u64(packer, &record->checksums[i]);
        return;
    }
    uint64_t size_bytes = record->commit.size_bytes, chunk_bytes = record->chunk_bytes;
    dio_pack_require(packer,
                     size_bytes <= DIO_FILE_MAX_BYTES && chunk_bytes > 0 &&
                         chunk_bytes <= DIO_FILE_MAX_BYTES &&
                         record->chunk_count == (size_bytes + chunk_bytes - 1) / chunk_bytes &&
                         record->chunk_count * CHECKSUM_BYTES <= packer->size - packer->used);
    if (packer->failed)
        return;
    record->stored_checksums = packer->input + packer->used;
    packer->used += record->chunk_count * CHECKSUM_BYTES;
}

static void pack_body(struct dio_packer *packer, struct dio_record *record)
{
    dio_pack_u64(packer, &record->unix_time_ns);
    dio_pack_text(packer, &record->name, DIO_NAME_MAX_BYTES);
    if (record->type == DIO_RECORD_OPENED)
        dio_pack_u64(packer, &record->keep_ns);
    if (record->type != DIO_RECORD_SEALED)
        return;
    dio_pack_u64(packer, &record->commit.size_bytes);
    dio_pack_u64(packer, &record->commit.run);
    dio_pack_u32(packer, &record->commit.rank);
    dio_pack_u32(packer, &record->commit.writers);
    dio_pack_u64(packer, &record->inode);
    pack_chunks(packer, record);
    if (packer->output || packer->used < packer->size) /* early logs end before it */
        dio_pack_u64(packer, &record->birth_ns);
}

static void make_room(struct dio_record_batch *batch, size_t size)
{
    if (batch->capacity - batch->size >= size)
        return;
    batch->capacity = 2 * batch->size + size;
    uint8_t *grown = dio_must_allocate(batch->capacity);
    if (batch->bytes)
        memcpy(grown, batch->bytes, batch->size);
    free(batch->bytes);
    batch->bytes = grown;
}

void dio_record_add(struct dio_record_batch *batch, struct dio_record record)
{
    make_room(batch, FIXED_MAX_BYTES + DIO_NAME_MAX_BYTES + record.chunk_count * CHECKSUM_BYTES);
    record.unix_time_ns = (uint64_t)(dio_unix_time_s() * 1e9);
    const struct dio_packer start = {.output = batch->bytes + batch->size,
                                     .size = batch->capacity - batch->size};
    struct dio_packer packer = start, again = start;
    uint32_t size = 0;
    pack_header(&packer, &size, &record);
    pack_body(&packer, &record);

    size = (uint32_t)(packer.used + CHECKSUM_BYTES);
    pack_header(&again, &size, &record);
    uint64_t checksum = dio_checksum(packer.output, packer.used);
    dio_pack_u64(&packer, &checksum);
    assert(!packer.failed);
    batch->size += size;
    batch->is_private |= record.is_private;
}

static uint64_t load_checksum(const uint8_t *bytes)
{
    uint64_t checksum = 0;
    dio_pack_u64(&(struct dio_packer){.input = bytes, .size = CHECKSUM_BYTES}, &checksum);
    return checksum;
}

uint64_t dio_record_checksum(const struct dio_record *record, uint64_t chunk)
{
    return load_checksum(record->stored_checksums + chunk * CHECKSUM_BYTES);
}

static bool is_intact(const uint8_t *bytes, size_t size)
{
    size -= CHECKSUM_BYTES;
    return load_checksum(bytes + size) == dio_checksum(bytes, size);
}

struct reading {
    const struct dio_stream_id *stream;
    void (*visit)(void *context, const struct dio_record *record);
    void *context;
    uint64_t offset;
};

enum wholeness {
    WHOLE,
    CUT_SHORT,
    GARBLED,
};

/* Leaves `packer` at the body of a whole record. */
static enum wholeness take_header(struct dio_packer *packer, struct dio_record *record)
{
    pack_header(packer, &record->size_bytes, record);
    if (packer->size < HEADER_BYTES || (!packer->failed && record->size_bytes > packer->size))
        return CUT_SHORT;
    if (packer->failed || record->size_bytes < HEADER_BYTES + CHECKSUM_BYTES ||
        !is_intact(packer->input, record->size_bytes))
        return GARBLED;
    packer->size = record->size_bytes - CHECKSUM_BYTES;
    return WHOLE;
}

/* A power cut may leave zeros where the end of a file had yet to be written. */
static bool ends_in_zeros(const uint8_t *bytes, size_t size)
{
    return size >= CHECKSUM_BYTES && load_checksum(bytes + size - CHECKSUM_BYTES) == 0;
}

/* A bad record's size cannot be believed, so the next is found by its magic number. Gives -EBADMSG
 * unless all that is bad is a torn end. */
static int visit_all(const uint8_t *bytes, size_t size, struct reading *reading)
{
    const uint64_t start = reading->offset;
    bool is_damaged = false;
    for (const uint8_t *next = bytes, *end = bytes + size; next && next < end;) {
        struct dio_record record = {.offset = start + (uint64_t)(next - bytes)};
        struct dio_packer packer = {.input = next, .size = (size_t)(end - next)};
        enum wholeness wholeness = take_header(&packer, &record);
        if (wholeness != WHOLE) {
            is_damaged |= wholeness == GARBLED && !ends_in_zeros(bytes, size);
            next = memmem(next + 1, (size_t)(end - next - 1), MAGIC_TEXT, strlen(MAGIC_TEXT));
            continue;
        }
        next += record.size_bytes;
        if (reading->offset == record.offset)
            reading->offset += record.size_bytes;
        else
            is_damaged = true;
        pack_body(&packer, &record);
        if (!packer.failed &&
            (!reading->stream || dio_same_stream(*reading->stream, record.stream)))
            reading->visit(reading->context, &record);
    }
    return is_damaged ? -EBADMSG : 0;
}

static int read_records(int fd, uint64_t end, struct reading *reading)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return -errno;
    end = dio_min(end, (uint64_t)status.st_size);
    size_t size = end - dio_min(end, reading->offset);
    uint8_t *bytes = malloc(size + 1);
    int error = bytes ? dio_read_at(fd, bytes, &size, reading->offset) : -ENOMEM;
    if (!error)
        error = visit_all(bytes, size, reading);
    free(bytes);
    return error;
}

int dio_record_each(int fd, const struct dio_stream_id *stream,
                    void (*visit)(void *context, const struct dio_record *record), void *context)
{
    int error = read_records(fd, UINT64_MAX, &(struct reading){stream, visit, context});
    return error == -EBADMSG ? 0 : error;
}

int dio_record_each_from(int fd, uint64_t *offset, uint64_t end,
                         void (*visit)(void *context, const struct dio_record *record),
                         void *context)
{
    struct reading reading = {NULL, visit, context, *offset};
    int error = read_records(fd, end, &reading);
    *offset = reading.offset;
    return error;
}

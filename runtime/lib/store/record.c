#include "store/record.h"

#include "base/checksum.h"
#include "base/clock.h"
#include "base/daemon.h"
#include "core/packer.h"
#include "store/path.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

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

/* A reader is given the bytes where they lie. */
static void pack_in_place(struct dio_packer *packer, const uint8_t **bytes, uint64_t size)
{
    dio_pack_require(packer, size <= packer->size - packer->used);
    if (packer->failed)
        return;
    if (!packer->output)
        *bytes = packer->input + packer->used;
    else if (size > 0)
        memcpy(packer->output + packer->used, *bytes, size);
    packer->used += size;
}

static uint64_t checksums_stored(const struct dio_record *record)
{
    return record->type == DIO_RECORD_PART ? dio_min(record->chunk_count, DIO_BRIEF_CHECKSUMS)
                                           : record->chunk_count;
}

static void pack_chunks(struct dio_packer *packer, struct dio_record *record)
{
    dio_pack_u64(packer, &record->chunk_bytes);
    dio_pack_u64(packer, &record->chunk_count);
    if (packer->output) {
        for (uint64_t i = 0; i < checksums_stored(record); i++)
            dio_pack_u64(packer, &(uint64_t){record->checksums[i]});
        return;
    }
    uint64_t file_bytes = record->file_bytes, chunk_bytes = record->chunk_bytes;
    dio_pack_require(packer,
                     file_bytes <= DIO_FILE_MAX_BYTES && chunk_bytes > 0 &&
                         chunk_bytes <= DIO_FILE_MAX_BYTES &&
                         record->chunk_count == (file_bytes + chunk_bytes - 1) / chunk_bytes);
    pack_in_place(packer, &record->stored_checksums, checksums_stored(record) * CHECKSUM_BYTES);
}

static void pack_writer(struct dio_packer *packer, struct dio_writer *writer)
{
    dio_pack_u64(packer, &writer->run);
    dio_pack_u32(packer, &writer->rank);
    dio_pack_u32(packer, &writer->writers);
}

static bool goes_on(const struct dio_packer *packer)
{
    return packer->output || packer->used < packer->size;
}

static void pack_seal(struct dio_packer *packer, struct dio_record *record)
{
    dio_pack_u64(packer, &record->file_bytes);
    pack_writer(packer, &record->writer);
    dio_pack_u64(packer, &record->file.inode);
    pack_chunks(packer, record);
    if (goes_on(packer))
        dio_pack_u64(packer, &record->file.birth_ns);
    if (!goes_on(packer)) /* as in format 1 */
        return;
    dio_pack_u64(packer, &record->writer.run_order);
    dio_pack_bool(packer, &record->writer.is_copy);
    dio_pack_u64(packer, &record->keep_ns);
    dio_pack_u64(packer, &record->replaced.inode);
    dio_pack_u64(packer, &record->replaced.birth_ns);
    dio_pack_bool(packer, &record->has_outline);
    dio_pack_u32(packer, &record->outline_bytes);
    pack_in_place(packer, &record->outline, record->outline_bytes);
}

static void pack_body(struct dio_packer *packer, struct dio_record *record)
{
    dio_pack_u64(packer, &record->unix_time_ns);
    dio_pack_text(packer, &record->name, DIO_NAME_MAX_BYTES);
    if (record->type == DIO_RECORD_OPENED)
        dio_pack_u64(packer, &record->keep_ns);
    if (record->type == DIO_RECORD_SEALED || record->type == DIO_RECORD_PART)
        pack_seal(packer, record);
    if (record->type == DIO_RECORD_PART) {
        dio_pack_u64(packer, &record->sealed_at.segment);
        dio_pack_u64(packer, &record->sealed_at.offset);
        dio_pack_u32(packer, &record->sealed_at.size_bytes);
        dio_pack_u64(packer, &record->directory);
    }
    if (record->type == DIO_RECORD_COMPLETE) {
        pack_writer(packer, &record->writer);
        dio_pack_u64(packer, &record->writer.run_order);
        dio_pack_u64(packer, &record->stamp);
        dio_pack_u64(packer, &record->parts_bytes);
        dio_pack_bool(packer, &record->is_timely);
    }
    if (record->writer.writers > 0 && goes_on(packer)) {
        dio_pack_u64(packer, &record->writer.lineage.previous_end);
        dio_pack_u64(packer, &record->writer.lineage.settled_end);
    }
}

static void make_room(struct dio_record_batch *batch, size_t size)
{
    if (batch->capacity - batch->size >= size)
        return;
    batch->capacity = 2 * batch->size + size;
    batch->bytes = dio_must_grow(batch->bytes, batch->capacity);
}

void dio_record_add(struct dio_record_batch *batch, struct dio_record record)
{
    make_room(batch, FIXED_MAX_BYTES + DIO_NAME_MAX_BYTES + record.outline_bytes +
                         checksums_stored(&record) * CHECKSUM_BYTES);
    if (!record.unix_time_ns)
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
}

void dio_record_copy(struct dio_record_batch *batch, const struct dio_record *record)
{
    make_room(batch, record->size_bytes);
    memcpy(batch->bytes + batch->size, record->stored, record->size_bytes);
    batch->size += record->size_bytes;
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

/* A bad record's size cannot be believed, so the next is found by its magic number. */
int dio_record_each_in(const uint8_t *bytes, size_t size, uint64_t *offset,
                       dio_record_visitor *visit, void *context)
{
    const uint64_t start = *offset;
    bool is_damaged = false;
    for (const uint8_t *next = bytes; next && next < bytes + size;) {
        size_t left_bytes = size - (size_t)(next - bytes);
        struct dio_record record = {.offset = start + (uint64_t)(next - bytes), .stored = next};
        struct dio_packer packer = {.input = next, .size = left_bytes};
        enum wholeness wholeness = take_header(&packer, &record);
        if (wholeness != WHOLE) {
            is_damaged |= wholeness == GARBLED && !ends_in_zeros(bytes, size);
            next = memmem(next + 1, left_bytes - 1, MAGIC_TEXT, strlen(MAGIC_TEXT));
            continue;
        }
        next += record.size_bytes;
        if (*offset == record.offset)
            *offset += record.size_bytes;
        else
            is_damaged = true;
        pack_body(&packer, &record);
        if (!packer.failed)
            visit(context, &record);
    }
    return is_damaged ? -EBADMSG : 0;
}

struct filter {
    const struct dio_stream_id *stream;
    dio_record_visitor *visit;
    void *context;
};

static void visit_if_wanted(void *context, const struct dio_record *record)
{
    const struct filter *filter = context;
    if (!filter->stream || dio_same_stream(*filter->stream, record->stream))
        filter->visit(filter->context, record);
}

int dio_record_each(int fd, const struct dio_stream_id *stream, dio_record_visitor *visit,
                    void *context)
{
    struct dio_loaded contents;
    int error = dio_load_from(fd, 0, UINT64_MAX, &contents);
    if (!error)
        dio_record_each_in(contents.bytes, contents.size, &(uint64_t){0}, visit_if_wanted,
                           &(struct filter){stream, visit, context});
    free(contents.bytes);
    return error;
}

#include "store/seal.h"

#include "base/checksum.h"
#include "store/commit_log.h"
#include "store/segments.h"

#include <stdio.h>

struct dio_seal dio_seal_of(const struct dio_record *record, uint64_t segment)
{
    size_t directory_bytes = (size_t)(dio_path_last_part(record->name) - record->name);
    struct dio_seal seal = {
        .provenance = {record->stream, record->writer, record->file_bytes, record->unix_time_ns,
                       dio_checksum(record->name, directory_bytes)},
        .file = record->file,
        .replaced = record->replaced,
        .chunk_bytes = record->chunk_bytes,
        .place = {segment, record->offset, record->size_bytes},
    };
    if (record->type == DIO_RECORD_PART) {
        seal.provenance.directory = record->directory;
        seal.place = record->sealed_at;
        seal.is_confirmed = true;
    }
    for (uint64_t i = 0; i < dio_min(record->chunk_count, DIO_BRIEF_CHECKSUMS); i++)
        seal.first_checksums[i] = dio_record_checksum(record, i);
    return seal;
}

void dio_seal_keep_outline(struct dio_seal *seal, const struct dio_record *record)
{
    seal->has_outline = record->has_outline;
    seal->outline_bytes = record->outline_bytes;
    if (record->outline_bytes > 0)
        seal->outline = memcpy(dio_must_allocate(record->outline_bytes), record->outline,
                               record->outline_bytes);
}

uint64_t dio_seal_version(const struct dio_seal *seal)
{
    const struct dio_stream_id *stream = &seal->provenance.stream;
    return dio_max(1, stream->client * 0x9e3779b97f4a7c15U + stream->serial);
}

struct loading {
    const struct dio_seal *seal;
    uint64_t *checksums;
    bool is_found;
};

static void copy_checksums(void *context, const struct dio_record *record)
{
    struct loading *loading = context;
    if (record->type != DIO_RECORD_SEALED ||
        !dio_same_stream(record->stream, loading->seal->provenance.stream) ||
        record->chunk_count != dio_seal_chunk_count(loading->seal))
        return;
    for (uint64_t i = 0; i < record->chunk_count; i++)
        loading->checksums[i] = dio_record_checksum(record, i);
    loading->is_found = true;
}

static int load_record(int root, int parent, struct loading *loading)
{
    const struct dio_seal *seal = loading->seal;
    char path[sizeof DIO_LOG_PATH + sizeof(struct dio_segment_name)];
    snprintf(
        path, sizeof path, "%s%s", seal->in_log ? DIO_LOG_PATH : "",
        dio_segment_name(seal->in_log ? DIO_LOG_SEGMENT : DIO_MANIFEST, seal->place.segment).text);
    struct dio_loaded contents;
    int error = dio_load(seal->in_log ? root : parent, path, seal->place.offset,
                         seal->place.size_bytes, &contents);
    if (!error)
        dio_record_each_in(contents.bytes, contents.size, &(uint64_t){0}, copy_checksums, loading);
    free(contents.bytes);
    return loading->is_found ? 0 : !error || error == -ENOENT ? -ENODATA : error;
}

int dio_seal_load_checksums(int root, int parent, const struct dio_seal *seal, uint64_t **checksums)
{
    uint64_t count = dio_seal_chunk_count(seal);
    struct loading loading = {seal, dio_must_allocate((count + 1) * sizeof **checksums)};
    int error = 0;
    if (count <= DIO_BRIEF_CHECKSUMS)
        memcpy(loading.checksums, seal->first_checksums, count * sizeof **checksums);
    else
        error = load_record(root, parent, &loading);
    if (error)
        free(loading.checksums);
    *checksums = error ? NULL : loading.checksums;
    return error;
}

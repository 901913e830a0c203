#include "store/completion.h"

#include "base/checksum.h"
#include "base/clock.h"
#include "store/survey.h"

#define HEAD_MAX_BYTES 256

/* One that is still empty after this long has lost its maker. A wrong clock only costs work. */
#define MAKING_MAX_S 60

uint64_t dio_stamp_of(const struct dio_file_status *status)
{
    const uint64_t facts[] = {status->inode, status->changed_ns,
                              S_ISDIR(status->mode) ? 0 : status->size_bytes};
    return dio_max(1, dio_checksum(facts, sizeof facts));
}

struct reading {
    struct dio_survey *survey;
    bool whole, has_head;
    uint64_t file_bytes;
};

static void take_record(void *context, const struct dio_record *record)
{
    struct reading *reading = context;
    struct dio_survey *survey = reading->survey;
    if (record->type == DIO_RECORD_COMPLETE && record->stamp == survey->directory_stamp &&
        record->size_bytes + record->parts_bytes == reading->file_bytes) {
        reading->has_head = true;
        survey->is_timely = record->is_timely;
        if (!reading->whole) {
            survey->step.first = (struct dio_provenance){record->stream, record->writer};
            survey->step.parts = survey->step.matching = record->writer.writers;
            survey->step.lineage = record->writer.lineage;
        }
    } else if (record->type == DIO_RECORD_PART && reading->has_head && reading->whole) {
        struct dio_seal seal = dio_seal_of(record, 0);
        seal.rank = record->writer.rank;
        dio_seal_keep_outline(&seal, record);
        dio_array_add(&survey->manifests.seals, seal);
    }
}

static void add_parts(struct dio_survey *survey)
{
    for (size_t i = 0; i < survey->manifests.seals.count; i++) {
        const struct dio_seal *seal = &survey->manifests.seals.items[i];
        dio_step_add(&survey->step, &seal->provenance);
        dio_array_add(&survey->parts, ((struct dio_part){seal->rank, DIO_PART_COMMITTED, seal,
                                                         seal->provenance.size_bytes}));
    }
}

static bool is_being_made(const struct dio_file_status *status)
{
    return status->size_bytes == 0 &&
           dio_unix_time_s() - (double)status->modified_ns / 1e9 < MAKING_MAX_S;
}

int dio_completion_read(int directory, bool whole, struct dio_survey *survey)
{
    struct dio_loaded contents;
    int error =
        dio_load(directory, DIO_COMPLETION_NAME, 0, whole ? UINT64_MAX : HEAD_MAX_BYTES, &contents);
    struct reading reading = {survey, whole, .file_bytes = contents.status.size_bytes};
    uint64_t offset = 0;
    if (!error)
        dio_record_each_in(contents.bytes, contents.size, &offset, take_record, &reading);
    free(contents.bytes);
    if (error)
        return error == -EACCES ? -ENOENT : error;
    if (!reading.has_head || (whole && offset != reading.file_bytes)) {
        dio_manifests_free(&survey->manifests);
        return is_being_made(&contents.status) ? -ENOENT : -ESTALE;
    }
    add_parts(survey);
    survey->manifests.is_settled = true;
    survey->record_stamp = dio_stamp_of(&contents.status);
    return 0;
}

int dio_completion_begin(int directory)
{
    return dio_fs_open(directory, DIO_COMPLETION_NAME, O_WRONLY | O_CREAT | O_EXCL, 0600);
}

static struct dio_record brief_of(const struct dio_seal *seal)
{
    const struct dio_provenance *provenance = &seal->provenance;
    return (struct dio_record){
        .type = DIO_RECORD_PART,
        .stream = provenance->stream,
        .unix_time_ns = provenance->unix_time_ns,
        .writer = provenance->writer,
        .file_bytes = provenance->size_bytes,
        .chunk_bytes = seal->chunk_bytes,
        .chunk_count = dio_seal_chunk_count(seal),
        .checksums = seal->first_checksums,
        .has_outline = seal->has_outline,
        .outline = seal->outline,
        .outline_bytes = seal->outline_bytes,
        .sealed_at = seal->place,
        .directory = provenance->directory,
    };
}

static int write_records(int fd, const struct dio_survey *survey)
{
    const struct dio_provenance *first = &survey->step.first;
    struct dio_record head = {DIO_RECORD_COMPLETE, first->stream, .writer = first->writer,
                              .stamp = survey->directory_stamp, .is_timely = survey->is_timely};
    head.writer.lineage = survey->step.lineage;
    struct dio_record_batch batch = {0};
    dio_record_add(&batch, head);
    size_t head_bytes = batch.size;
    for (size_t i = 0; i < survey->parts.count; i++) {
        if (survey->parts.items[i].state == DIO_PART_COMMITTED)
            dio_record_add(&batch, brief_of(survey->parts.items[i].seal));
    }
    head.parts_bytes = batch.size - head_bytes;
    struct dio_record_batch whole_head = {0};
    dio_record_add(&whole_head, head);
    memcpy(batch.bytes, whole_head.bytes, head_bytes);
    int error = dio_fs_write(fd, batch.bytes, batch.size, 0);
    free(whole_head.bytes);
    free(batch.bytes);
    return error;
}

/* It is for those who may read every manifest. */
int dio_completion_finish(int fd, struct dio_survey *survey)
{
    int error = dio_fs_set_mode(fd, survey->manifests.common_mode);
    error = error ? error : write_records(fd, survey);
    struct dio_file_status status;
    error = error ? error : dio_fs_status(fd, "", DIO_FS_FRESH, &status);
    if (!error)
        survey->record_stamp = dio_stamp_of(&status);
    return error;
}

uint64_t dio_completion_spoil(int directory, enum dio_fs_kind kind, uint64_t stamp)
{
    struct dio_file_status status;
    int fd = dio_fs_open(directory, DIO_COMPLETION_NAME, O_WRONLY | O_NOFOLLOW, 0);
    bool is_spoilt = fd >= 0 && dio_fs_status(fd, "", DIO_FS_FRESH, &status) == 0 &&
                     dio_stamp_of(&status) == stamp &&
                     dio_fs_truncate(fd, status.size_bytes - 1) == 0 &&
                     dio_fs_status(fd, "", DIO_FS_FRESH, &status) == 0;
    dio_fs_close(&fd);
    if (!is_spoilt)
        dio_completion_withdraw(directory, kind);
    return is_spoilt ? dio_stamp_of(&status) : 0;
}

int dio_completion_withdraw(int directory, enum dio_fs_kind kind)
{
    dio_path_refresh(directory, "", kind);
    int error = dio_fs_unlink(directory, DIO_COMPLETION_NAME);
    return dio_fs_is_gone(error) ? 0 : error;
}

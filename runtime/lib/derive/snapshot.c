#include "derive/snapshot.h"

#include "base/checksum.h"
#include "base/clock.h"
#include "base/error.h"

uint64_t dio_hash_more(uint64_t hash, const void *bytes, size_t size)
{
    const uint64_t both[] = {hash, dio_checksum(bytes, size)};
    return dio_max(1, dio_checksum(both, sizeof both));
}

uint64_t dio_hash_text(uint64_t hash, const char *text)
{
    return dio_hash_more(hash, text, strlen(text));
}

static struct dio_step_path name_of(const struct dio_rank_part *rank_part)
{
    struct dio_step_id step = rank_part->snapshot->step;
    return dio_part_path(step.series, step.number, rank_part->writer.rank);
}

static void add_rank_part(struct dio_snapshot *snapshot, const struct dio_seal *seal)
{
    struct dio_rank_part rank_part = {snapshot, seal->provenance.writer,
                                      seal->provenance.size_bytes, dio_seal_version(seal)};
    dio_array_add(&snapshot->rank_parts, rank_part);
}

int dio_snapshot_take(struct dio_snapshot *snapshot, struct dio_catalog *catalog,
                      struct dio_step_id step)
{
    *snapshot = (struct dio_snapshot){catalog, step, dio_now_ns()};
    struct dio_survey *survey;
    int error = dio_survey_take(catalog, step.series, step.number, DIO_SURVEY_PARTS, &survey);
    if (error)
        return error;
    for (size_t i = 0; i < survey->parts.count; i++) {
        if (survey->parts.items[i].state == DIO_PART_COMMITTED)
            add_rank_part(snapshot, survey->parts.items[i].seal);
    }
    const struct dio_step found = survey->step;
    dio_survey_release(&survey);
    if (!dio_step_is_complete(&found))
        return 0;
    snapshot->rank_parts.count = found.matching;
    for (size_t rank = 0; rank < found.matching; rank++)
        snapshot->version = dio_hash_more(
            snapshot->version, &snapshot->rank_parts.items[rank].version, sizeof(uint64_t));
    return 0;
}

static void close_slot(struct dio_snapshot *snapshot, size_t slot)
{
    if (snapshot->open[slot].rank_part)
        dio_committed_close(&snapshot->open[slot].file);
    snapshot->open[slot].rank_part = NULL;
}

void dio_snapshot_free(struct dio_snapshot *snapshot)
{
    for (size_t slot = 0; slot < DIO_OPEN_PARTS_MAX; slot++)
        close_slot(snapshot, slot);
    for (size_t i = 0; i < snapshot->rank_parts.count; i++)
        free(snapshot->rank_parts.items[i].index.bytes);
    free(snapshot->rank_parts.items);
}

static size_t slot_of(const struct dio_rank_part *rank_part)
{
    return rank_part->writer.rank % DIO_OPEN_PARTS_MAX;
}

static int open_rank_part(const struct dio_rank_part *rank_part)
{
    struct dio_snapshot *snapshot = rank_part->snapshot;
    size_t slot = slot_of(rank_part);
    if (snapshot->open[slot].rank_part == rank_part)
        return 0;
    close_slot(snapshot, slot);
    struct dio_committed *file = &snapshot->open[slot].file;
    int error =
        dio_committed_open(snapshot->catalog, name_of(rank_part).text, snapshot->taken_ns, file);
    if (error)
        return error;
    snapshot->open[slot].rank_part = rank_part;
    if (dio_seal_version(&file->seal) == rank_part->version)
        return 0;
    close_slot(snapshot, slot);
    return dio_fail(-ESTALE, "it has been written anew");
}

static int read_unnamed(void *context, void *data, size_t size, uint64_t offset)
{
    const struct dio_rank_part *rank_part = context;
    struct dio_snapshot *snapshot = rank_part->snapshot;
    int error = open_rank_part(rank_part);
    return error ? error
                 : dio_committed_read(snapshot->catalog, &snapshot->open[slot_of(rank_part)].file,
                                      data, size, offset, &(uint64_t){0});
}

static int name_failure(const struct dio_rank_part *rank_part, int error)
{
    if (!error)
        return 0;
    return dio_fail(error, "%s: %s", name_of(rank_part).text, dio_error_text());
}

static int read_named(void *rank_part, void *data, size_t size, uint64_t offset)
{
    return name_failure(rank_part, read_unnamed(rank_part, data, size, offset));
}

struct dio_source dio_rank_part_source(struct dio_rank_part *rank_part)
{
    return (struct dio_source){read_named, rank_part};
}

int dio_rank_part_load_index(struct dio_rank_part *rank_part)
{
    if (rank_part->index.bytes)
        return 0;
    int error = open_rank_part(rank_part);
    if (error)
        return name_failure(rank_part, error);
    const struct dio_committed *file = &rank_part->snapshot->open[slot_of(rank_part)].file;
    rank_part->mode = file->status.mode;
    rank_part->group = file->status.group;
    return name_failure(rank_part, dio_index_load((struct dio_source){read_unnamed, rank_part},
                                                  rank_part->size_bytes, &rank_part->index));
}

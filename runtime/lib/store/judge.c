#include "store/judge.h"

#include "base/clock.h"
#include "base/error.h"
#include "store/identify.h"

#include <stdio.h>

struct trial {
    struct dio_catalog *catalog;
    const struct dio_folder *folder;
    struct dio_survey *survey;
    uint64_t began_ns;
    bool looks;
    bool is_wary, is_mixed;
};

bool dio_judge_lacks_files(const struct dio_manifests *marked)
{
    uint64_t gap = dio_listing_first_gap(&marked->listing);
    struct dio_seals leaders = dio_manifests_of_rank(marked, 0);
    bool lacks = false;
    for (size_t i = 0; i < leaders.count; i++) {
        if (leaders.items[i].provenance.writer.writers <= gap)
            return false;
        lacks |= leaders.items[i].is_confirmed;
    }
    bool is_sure = marked->damage.count == 0 && !marked->has_secrets;
    return marked->listing.asides.count == 0 && (gap == 0 || (lacks && is_sure));
}

static int ascending(const void *a, const void *b)
{
    return dio_compare(*(const uint64_t *)a, *(const uint64_t *)b);
}

static bool is_listed(const struct dio_manifests *manifests, uint64_t rank)
{
    const dio_numbers *ranks = &manifests->listing.ranks;
    return ranks->count > 0 && bsearch(&rank, ranks->items, ranks->count, sizeof rank, ascending);
}

/* Every rank that has a file or a seal. */
static void add_ranks(struct dio_survey *survey)
{
    const struct dio_manifests *manifests = &survey->manifests;
    const dio_numbers *listed = &manifests->listing.ranks;
    for (size_t l = 0, s = 0; l < listed->count || s < manifests->seals.count;) {
        uint64_t rank =
            dio_min(l < listed->count ? listed->items[l] : UINT64_MAX,
                    s < manifests->seals.count ? manifests->seals.items[s].rank : UINT64_MAX);
        dio_array_add(&survey->parts, ((struct dio_part){(uint32_t)rank, DIO_PART_VACANT}));
        while (l < listed->count && listed->items[l] == rank)
            l++;
        while (s < manifests->seals.count && manifests->seals.items[s].rank == rank)
            s++;
    }
}

/* What dartio-copy brought as a plain file may have been a part where it came from. */
static enum dio_part_state state_by_writer(const struct dio_part *part)
{
    const struct dio_writer *writer = &part->seal->provenance.writer;
    if (writer->writers == 0)
        return writer->rank == DIO_NO_RANK ? DIO_PART_STRANGER : DIO_PART_DOUBTFUL;
    if (writer->rank != part->rank)
        return DIO_PART_STRANGER;
    return part->size_bytes == part->seal->provenance.size_bytes ? DIO_PART_COMMITTED
                                                                 : DIO_PART_RESIZED;
}

static void note_vacancy(struct dio_seals seals, struct dio_part *part)
{
    for (const struct dio_seal *seal = seals.items; seal && seal < seals.items + seals.count;
         seal++) {
        if (seal->is_confirmed &&
            (!part->seal || dio_is_later(&seal->provenance, &part->seal->provenance)))
            part->seal = seal;
    }
    part->state = part->seal ? DIO_PART_MISSING : DIO_PART_VACANT;
    part->size_bytes = part->seal ? part->seal->provenance.size_bytes : 0;
}

/* A part owns a seal from the log. */
static void take_seal(struct dio_seals seals, const struct dio_seal *chosen, struct dio_part *part)
{
    if (chosen->in_log) {
        part->seal = part->logged =
            memcpy(dio_must_allocate(sizeof *chosen), chosen, sizeof *chosen);
        return;
    }
    for (size_t i = 0; i < seals.count; i++) {
        const struct dio_stream_id stream = seals.items[i].provenance.stream;
        if (dio_same_stream(stream, chosen->provenance.stream) &&
            stream.epoch == chosen->provenance.stream.epoch)
            part->seal = &seals.items[i];
    }
}

static bool may_have_lost_records(const struct trial *trial, const struct dio_seal *seal)
{
    const struct dio_manifests *manifests = &trial->survey->manifests;
    struct dio_log_index *log = &trial->catalog->log;
    if (!seal->in_log)
        return manifests->damage.count > 0 || manifests->has_secrets;
    if (dio_log_index_lock(log, 0) != 0)
        return true;
    bool is_damaged = log->damage.count > 0;
    dio_log_index_unlock(log);
    return is_damaged;
}

/* Whether the file may be another commit than its seal says, whose record has been lost. */
static bool may_be_mistaken(const struct trial *trial, const struct dio_committed *file,
                            struct dio_part *part)
{
    if (file->is_original)
        return false;
    if (part->state == DIO_PART_RESIZED)
        return part->seal->in_log || may_have_lost_records(trial, part->seal);
    if (!trial->is_wary || part->state != DIO_PART_COMMITTED)
        return false;
    part->was_read = dio_begins_as_sealed(file->fd, part->seal);
    return !part->was_read || (trial->is_mixed && may_have_lost_records(trial, part->seal));
}

/* A fault must not pass for an absent part: one rank would restart from an older step than the
 * others. */
static int open_part(const struct trial *trial, struct dio_seals seals, struct dio_part *part)
{
    struct dio_step_path name;
    snprintf(name.text, sizeof name.text, "%s%s", trial->folder->path,
             dio_rank_name(part->rank).text);
    struct dio_committed file;
    int error = dio_committed_open_in(trial->catalog, trial->folder->fd, name.text, seals,
                                      trial->began_ns, &file);
    if (error && !dio_is_not_in_place(error))
        return dio_fail(error, "%s: %s", name.text, dio_error_text());
    part->size_bytes = file.status.size_bytes;
    part->was_read = file.is_original;
    if (!error || error == -EBADMSG) {
        take_seal(seals, &file.seal, part);
        part->state = state_by_writer(part);
        if (may_be_mistaken(trial, &file, part))
            part->state = DIO_PART_DOUBTFUL;
    } else if (error == -ENODATA || error == -ELOOP) {
        part->state = DIO_PART_DOUBTFUL;
    } else {
        note_vacancy(seals, part);
    }
    dio_committed_close(&file);
    return 0;
}

static bool is_plainly_in_place(const struct trial *trial, const struct dio_seal *only,
                                uint64_t rank)
{
    if (!only->is_confirmed || trial->is_wary)
        return false;
    if (!trial->looks)
        return is_listed(&trial->survey->manifests, rank);
    struct dio_file_status status;
    return dio_path_status_in(trial->catalog->root, trial->folder->fd, dio_rank_name(rank).text,
                              &status) == 0 &&
           S_ISREG(status.mode) && status.size_bytes == only->provenance.size_bytes;
}

static int judge_part(void *context, size_t index)
{
    const struct trial *trial = context;
    struct dio_part *part = &trial->survey->parts.items[index];
    free(part->logged);
    *part = (struct dio_part){part->rank, DIO_PART_VACANT};
    struct dio_seals seals = dio_manifests_of_rank(&trial->survey->manifests, part->rank);
    if (trial->looks)
        trial->catalog->progress++;
    if (seals.count != 1 || !is_plainly_in_place(trial, seals.items, part->rank))
        return open_part(trial, seals, part);
    part->seal = seals.items;
    part->size_bytes = part->seal->provenance.size_bytes;
    part->state = state_by_writer(part);
    return 0;
}

static void add_up(struct dio_survey *survey)
{
    survey->step = (struct dio_step){survey->step.number};
    for (size_t i = 0; i < survey->parts.count; i++) {
        const struct dio_part *part = &survey->parts.items[i];
        if (part->state == DIO_PART_COMMITTED)
            dio_step_add(&survey->step, &part->seal->provenance);
        else if (part->state == DIO_PART_DOUBTFUL)
            dio_step_add_doubt(&survey->step, part->rank);
    }
}

static int judge_parts(struct trial *trial, size_t count)
{
    int error = dio_parallel_for(trial->catalog->parallel, count, judge_part, trial);
    add_up(trial->survey);
    return error;
}

/* Being wary costs reads, and only passing a step over is silent: if one is taken for complete by
 * mistake, reading it fails. Unless its parts seem to be of several runs, a step can be mistaken
 * for incomplete only through rank 0's. */
int dio_judge_step(struct dio_catalog *catalog, const struct dio_folder *folder,
                   enum dio_looks looks, struct dio_survey *survey)
{
    struct trial trial = {catalog, folder, survey, dio_now_ns(), looks == DIO_LOOK_ALWAYS};
    add_ranks(survey);
    int error = judge_parts(&trial, survey->parts.count);
    const struct dio_step *step = &survey->step;
    if (!error && looks == DIO_LOOK_IF_COMPLETE && dio_step_is_complete(step)) {
        trial.looks = true;
        error = judge_parts(&trial, survey->parts.count);
    }
    if (error || dio_step_is_complete(step) || step->parts == 0 || step->first.writer.rank > 0)
        return error;
    trial.is_wary = true;
    trial.is_mixed = step->matching < step->parts;
    bool has_all_names =
        dio_listing_first_gap(&survey->manifests.listing) >= step->first.writer.writers;
    return judge_parts(&trial, trial.is_mixed && has_all_names ? survey->parts.count : 1);
}

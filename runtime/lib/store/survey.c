#include "store/survey.h"

#include "arrays/atlas.h"
#include "base/clock.h"
#include "base/error.h"
#include "store/completion.h"
#include "store/judge.h"
#include "store/unlink.h"

#include <inttypes.h>
#include <stdio.h>

/* Without a completion record, nothing shows a change to a file that leaves its directory alone. */
#define UNRECORDED_LIFE_NS (30 * DIO_SECOND_NS)

/* A part that is committed after the manifests were read seems to have no record. A real doubt
 * lasts. */
#define DOUBT_SURVEYS 3

struct dio_step_path dio_step_path(const char *series, uint64_t step)
{
    struct dio_step_path path;
    snprintf(path.text, sizeof path.text, "%s/%" PRIu64 "/", series, step);
    return path;
}

struct dio_step_path dio_part_path(const char *series, uint64_t step, uint64_t rank)
{
    struct dio_step_path path;
    snprintf(path.text, sizeof path.text, "%s/%" PRIu64 "/%" PRIu64, series, step, rank);
    return path;
}

static int add_number(void *numbers, const char *entry)
{
    uint64_t number;
    if (dio_parse_step_number(entry, strlen(entry), &number))
        dio_array_add((dio_numbers *)numbers, number);
    return 0;
}

static int cannot_read(const char *path, int error)
{
    return dio_fail(error, "cannot read %s: %s", path, dio_strerror(error));
}

int dio_series_list(struct dio_catalog *catalog, const char *series, dio_numbers *numbers)
{
    *numbers = (dio_numbers){0};
    struct dio_step_path path;
    snprintf(path.text, sizeof path.text, "%s/", series);
    struct dio_folder *folder;
    int error = dio_folder_find(&catalog->folders, path.text, DIO_FOLDER_READ, &folder);
    error = error ? error : dio_fs_list(folder->fd, "", add_number, numbers);
    dio_folder_release(&folder);
    dio_numbers_sort(numbers);
    if (error == -ELOOP)
        return dio_fail(error, "the name passes through a symbolic link");
    return !error || error == -ENOENT || error == -ENOTDIR ? 0 : cannot_read(path.text, error);
}

/* Making a survey. */

struct request {
    struct dio_catalog *catalog;
    struct dio_step_path path;
    uint64_t step;
    enum dio_survey_depth depth;
    uint32_t expected_writers; /* or 0 */
    struct dio_folder *folder;
};

static void empty(struct dio_survey *survey)
{
    for (size_t i = 0; i < survey->parts.count; i++)
        free(survey->parts.items[i].logged);
    free(survey->parts.items);
    dio_manifests_free(&survey->manifests);
    *survey = (struct dio_survey){{1, 0, survey->cached.destroy}, {survey->step.number}};
}

static void destroy(struct dio_cached *item)
{
    struct dio_survey *survey = DIO_CONTAINER(item, struct dio_survey, cached);
    dio_atlas_destroy(survey->atlas);
    empty(survey);
    free(survey);
}

/* The stamp is taken before anything is read, so a change meanwhile shows. */
static int start_over(const struct request *request, struct dio_survey *survey)
{
    empty(survey);
    struct dio_file_status status;
    int error = dio_fs_status(request->folder->fd, "", DIO_FS_FRESH, &status);
    survey->directory_stamp = error ? 0 : dio_stamp_of(&status);
    survey->inode = request->folder->inode;
    return !error || dio_fs_is_gone(error) ? 0 : cannot_read(request->path.text, error);
}

static int read_manifests(const struct request *request, bool marked_only,
                          struct dio_survey *survey)
{
    struct dio_catalog *catalog = request->catalog;
    int fd = request->folder->fd;
    dio_manifests_free(&survey->manifests);
    int error = dio_manifests_read(catalog, fd, marked_only, &survey->manifests);
    if (!error && !marked_only && catalog->may_write &&
        dio_unlink_put_back_newcomers(catalog, request->folder, &survey->manifests)) {
        dio_manifests_free(&survey->manifests);
        error = dio_manifests_read(catalog, fd, false, &survey->manifests);
    }
    return error ? cannot_read(request->path.text, error) : 0;
}

static bool is_worth_recording(const struct dio_survey *survey)
{
    for (size_t i = 0; i < survey->parts.count; i++) {
        if (survey->parts.items[i].logged)
            return false;
    }
    for (size_t i = 0; i < survey->manifests.seals.count; i++) {
        if (survey->manifests.seals.items[i].is_pending)
            return false;
    }
    return dio_step_is_complete(&survey->step) && !survey->manifests.has_secrets &&
           survey->manifests.damage.count == 0 &&
           survey->step.first.writer.writers > DIO_SMALL_STEP_WRITERS;
}

/* Takes `record`, which has just been begun. It vouches for durable names, which a late maker has
 * seen to. */
static int survey_for_record(const struct request *request, int record, bool is_timely,
                             struct dio_survey *survey)
{
    int error = start_over(request, survey);
    survey->is_timely = is_timely;
    error = error ? error : read_manifests(request, false, survey);
    error =
        error ? error : dio_judge_step(request->catalog, request->folder, DIO_LOOK_NEVER, survey);
    bool is_recorded = !error && (!is_timely || survey->manifests.is_settled) &&
                       is_worth_recording(survey) && dio_completion_finish(record, survey) == 0;
    dio_fs_close(&record);
    if (!is_recorded)
        dio_completion_withdraw(request->folder->fd, request->catalog->kind);
    return error;
}

/* The step's steward has died, or this is a copy, or somebody has touched the directory. */
static int record_late(const struct request *request, bool has_stale_record,
                       struct dio_survey *survey)
{
    struct dio_catalog *catalog = request->catalog;
    if (!catalog->may_write || !is_worth_recording(survey) ||
        (!survey->manifests.is_settled && dio_folder_sync(request->folder) != 0) ||
        (has_stale_record && dio_completion_withdraw(request->folder->fd, catalog->kind) != 0))
        return 0;
    int record = dio_completion_begin(request->folder->fd);
    return record < 0 ? 0 : survey_for_record(request, record, false, survey);
}

static int survey_files(const struct request *request, bool has_stale_record,
                        struct dio_survey *survey)
{
    bool may_decide_early = request->depth == DIO_SURVEY_VERDICT && !has_stale_record;
    int error = read_manifests(request, may_decide_early, survey);
    if (error || request->depth == DIO_SURVEY_RECORDS)
        return error;
    bool is_small = survey->manifests.listing.ranks.count <= DIO_SMALL_STEP_WRITERS;
    if (may_decide_early && !is_small && dio_judge_lacks_files(&survey->manifests))
        return 0;
    enum dio_looks looks = is_small || has_stale_record || request->depth == DIO_SURVEY_FILES
                               ? DIO_LOOK_ALWAYS
                               : DIO_LOOK_IF_COMPLETE;
    error = may_decide_early ? read_manifests(request, false, survey) : 0;
    error = error ? error : dio_judge_step(request->catalog, request->folder, looks, survey);
    return error || request->depth == DIO_SURVEY_FILES
               ? error
               : record_late(request, has_stale_record, survey);
}

static int survey_folder(const struct request *request, struct dio_survey *survey)
{
    int fd = request->folder->fd;
    int record = request->expected_writers > DIO_SMALL_STEP_WRITERS ? dio_completion_begin(fd) : -1;
    if (record >= 0)
        return survey_for_record(request, record, true, survey);
    int error = start_over(request, survey);
    if (error)
        return error;
    error = request->depth == DIO_SURVEY_FILES
                ? -ENOENT
                : dio_completion_read(fd, request->depth != DIO_SURVEY_VERDICT, survey);
    if (error == -ENOENT || error == -ESTALE)
        return survey_files(request, error == -ESTALE, survey);
    return error ? cannot_read(request->path.text, error) : 0;
}

static int make(struct request *request, struct dio_survey *survey)
{
    int error = dio_folder_find(&request->catalog->folders, request->path.text, DIO_FOLDER_READ,
                                &request->folder);
    if (error == -ELOOP)
        dio_step_add_doubt(&survey->step, 0);
    if (error)
        return error == -ENOENT || error == -ENOTDIR || error == -ELOOP
                   ? 0
                   : cannot_read(request->path.text, error);
    error = survey_folder(request, survey);
    for (int n = 1; !error && dio_step_is_in_doubt(&survey->step) && n < DOUBT_SURVEYS; n++)
        error = survey_folder(request, survey);
    dio_folder_release(&request->folder);
    return error;
}

/* Reusing one. */

static bool has_stamp(const struct request *request, const char *entry, uint64_t stamp)
{
    char name[sizeof request->path + sizeof DIO_COMPLETION_NAME];
    snprintf(name, sizeof name, "%s%s", request->path.text, entry);
    struct dio_file_status status;
    return dio_path_status_from(request->catalog->destination, name, 0, &status) == 0 &&
           dio_stamp_of(&status) == stamp;
}

static bool still_holds(const struct request *request, const struct dio_survey *survey)
{
    return dio_now_ns() < survey->trusted_until_ns &&
           has_stamp(request, "", survey->directory_stamp) &&
           (!survey->record_stamp || has_stamp(request, DIO_COMPLETION_NAME, survey->record_stamp));
}

/* Time stamps are coarse: a change may leave a directory's as it was, if it comes soon after the
 * last. So a survey without a completion record is reused only if that stamp had been seen a whole
 * tick before it began. A doubt may end when records are put back elsewhere. */
static uint64_t trusted_until_ns(const struct request *request, const struct dio_survey *survey,
                                 uint64_t began_ns)
{
    if (survey->record_stamp)
        return DIO_NEVER;
    bool is_cheap = request->depth != DIO_SURVEY_RECORDS &&
                    survey->manifests.listing.ranks.count <= DIO_SMALL_STEP_WRITERS;
    if (is_cheap || request->depth == DIO_SURVEY_FILES || !survey->manifests.is_settled ||
        dio_step_is_in_doubt(&survey->step) ||
        began_ns <= survey->stamp_seen_ns + DIO_TIMESTAMP_TICK_MAX_NS)
        return 0;
    return dio_now_ns() + UNRECORDED_LIFE_NS;
}

static uint64_t memory_bytes(const struct dio_survey *survey)
{
    uint64_t total_bytes = survey->parts.count * sizeof(struct dio_part);
    for (size_t i = 0; i < survey->manifests.seals.count; i++)
        total_bytes += sizeof(struct dio_seal) + survey->manifests.seals.items[i].outline_bytes;
    return total_bytes;
}

static int renew(void *context, struct dio_cached **item)
{
    struct request *request = context;
    const struct dio_survey *known = *item ? DIO_CONTAINER(*item, struct dio_survey, cached) : NULL;
    if (known && still_holds(request, known))
        return 0;
    struct dio_survey *survey = dio_must_allocate(sizeof *survey);
    *survey = (struct dio_survey){{1, 0, destroy}, {request->step}};
    uint64_t began_ns = dio_now_ns();
    int error = make(request, survey);
    if (error) {
        destroy(&survey->cached);
        return error;
    }
    bool is_unchanged = known && known->directory_stamp == survey->directory_stamp;
    survey->stamp_seen_ns = is_unchanged ? known->stamp_seen_ns : dio_now_ns();
    survey->trusted_until_ns = trusted_until_ns(request, survey, began_ns);
    survey->cached.memory_bytes = memory_bytes(survey);
    *item = &survey->cached;
    return 0;
}

static int take(struct request *request, struct dio_survey **survey)
{
    char key[sizeof request->path + 1];
    snprintf(key, sizeof key, "%s%c", request->path.text, 'a' + request->depth);
    struct dio_cache *cache = &request->catalog->surveys;
    struct dio_cached *item;
    int error = dio_cache_get(cache, key, request->expected_writers > 0, renew, request, &item);
    *survey = item ? DIO_CONTAINER(item, struct dio_survey, cached) : NULL;
    dio_cache_trim(cache);
    return error;
}

int dio_survey_take(struct dio_catalog *catalog, const char *series, uint64_t step,
                    enum dio_survey_depth depth, struct dio_survey **survey)
{
    return take(&(struct request){catalog, dio_step_path(series, step), step, depth}, survey);
}

int dio_survey_verdict(struct dio_catalog *catalog, const char *series, struct dio_step *step)
{
    struct dio_survey *survey;
    int error = dio_survey_take(catalog, series, step->number, DIO_SURVEY_VERDICT, &survey);
    if (!error)
        *step = survey->step;
    dio_survey_release(&survey);
    return error;
}

int dio_survey_take_at(struct dio_catalog *catalog, const char *path, uint64_t step,
                       enum dio_survey_depth depth, struct dio_survey **survey)
{
    struct request request = {catalog, .step = step, depth};
    snprintf(request.path.text, sizeof request.path.text, "%s", path);
    return take(&request, survey);
}

int dio_survey_complete(struct dio_catalog *catalog, const char *series, uint64_t step,
                        uint32_t writers, struct dio_survey **survey)
{
    return take(
        &(struct request){catalog, dio_step_path(series, step), step, DIO_SURVEY_PARTS, writers},
        survey);
}

void dio_survey_record(struct dio_catalog *catalog, struct dio_folder *folder, uint64_t step,
                       int record)
{
    struct request request = {catalog, .step = step, DIO_SURVEY_PARTS, .folder = folder};
    snprintf(request.path.text, sizeof request.path.text, "%s", folder->path);
    struct dio_survey survey = {.step = {step}};
    survey_for_record(&request, record, true, &survey);
    empty(&survey);
}

void dio_survey_release(struct dio_survey **survey)
{
    if (*survey)
        dio_cached_release(&(*survey)->cached);
    *survey = NULL;
}

int dio_step_fail_in_doubt(const char *series, const struct dio_step *step)
{
    const struct dio_doubts *doubts = &step->doubts;
    size_t named = dio_min(doubts->count, DIO_COUNT(doubts->ranks)), length = 0;
    char parts[DIO_NAME_MAX_BYTES / 2] = "";
    for (size_t i = 0; i < named && length < sizeof parts; i++)
        length += (size_t)snprintf(parts + length, sizeof parts - length, "%s%s", i ? ", " : "",
                                   dio_part_path(series, step->number, doubts->ranks[i]).text);
    return dio_fail(-ENODATA,
                    "step %" PRIu64 " may be complete, but no record vouches for %s%s. Restore the "
                    "step's hidden files or .dartio/commits, ask for an earlier step, or move this "
                    "one away",
                    step->number, parts, doubts->count > named ? " and more" : "");
}

#include "store/steps.h"

#include "base/error.h"
#include "base/system.h"
#include "store/identify.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

struct dio_step_path dio_step_path(const char *series, uint64_t step)
{
    struct dio_step_path path;
    snprintf(path.text, sizeof path.text, "%s/%" PRIu64 "/", series, step);
    return path;
}

static int add_number(void *numbers, const char *entry)
{
    uint64_t number;
    if (dio_parse_step_number(entry, strlen(entry), &number))
        dio_array_add((dio_numbers *)numbers, number);
    return 0;
}

static int ascending(const void *a, const void *b)
{
    const uint64_t *left = a, *right = b;
    return dio_compare(*left, *right);
}

/* `directory` may be the error from opening it. */
static int list_numbers(int directory, const char *path, dio_numbers *numbers)
{
    *numbers = (dio_numbers){0};
    int error = directory < 0 ? directory : dio_path_each_entry(directory, "", add_number, numbers);
    dio_array_sort(numbers, ascending);
    if (!error || error == -ENOENT || error == -ENOTDIR || error == -ELOOP)
        return 0;
    return dio_fail(error, "cannot list %s: %s", path, dio_strerror(error));
}

int dio_series_list(int root, const char *series, dio_numbers *numbers)
{
    struct dio_step_path path;
    snprintf(path.text, sizeof path.text, "%s/", series);
    int directory = dio_path_open_parent(root, path.text, false);
    int error = list_numbers(directory, path.text, numbers);
    if (directory == -ELOOP)
        error = dio_fail(-ELOOP, "the name passes through a symbolic link");
    dio_close(&directory);
    return error;
}

/* `error` is from opening the file. What dartio-copy brought may have been a part where it came
 * from, but its record does not say so. */
static bool is_doubtful(struct dio_catalog *catalog, const struct dio_committed *file, int error)
{
    if (error)
        return error == -ENODATA || error == -ELOOP || (error == -EBADMSG && !file->is_original);
    const struct dio_commit *commit = &file->seal.provenance.commit;
    return (commit->writers == 0 && commit->rank != DIO_NO_RANK) ||
           dio_may_be_mistaken(catalog, file);
}

/* A fault must not pass for an absent part: one rank would restart from an older step than the
 * others. */
static int add_part(const struct dio_step_walk *walk, int directory, uint64_t rank,
                    struct dio_step *step)
{
    struct dio_step_path name = dio_step_path(walk->series, step->number);
    size_t length = strlen(name.text);
    snprintf(name.text + length, sizeof name.text - length, "%" PRIu64, rank);
    struct dio_committed part;
    int error = dio_committed_open_in(walk->catalog, directory, name.text, walk->began_ns, &part);
    if (error && !dio_is_not_in_place(error))
        return dio_fail(error, "%s: %s", name.text, dio_error_text());
    if (walk->is_wary && rank < DIO_NO_RANK && is_doubtful(walk->catalog, &part, error)) {
        dio_step_add_doubt(step, (uint32_t)rank);
    } else if (!error && dio_parse_step_name(name.text, &part.seal.provenance.commit,
                                             &(struct dio_step_name){0})) {
        dio_step_add(step, &part.seal.provenance);
        if (walk->visit)
            walk->visit(walk->context, &part);
    }
    dio_committed_close(&part);
    return 0;
}

int dio_step_survey(const struct dio_step_walk *walk, uint64_t number, struct dio_step *step)
{
    *step = (struct dio_step){.number = number};
    struct dio_step_path path = dio_step_path(walk->series, number);
    int directory = dio_path_open_parent(walk->catalog->root, path.text, false);
    dio_numbers ranks;
    int error = list_numbers(directory, path.text, &ranks);
    if (walk->is_wary && directory == -ELOOP)
        dio_step_add_doubt(step, 0);
    for (size_t i = 0; i < ranks.count && !error; i++) {
        if (walk->until_decided && !dio_step_is_undecided(step, ranks.count - i))
            break;
        error = add_part(walk, directory, ranks.items[i], step);
    }
    free(ranks.items);
    dio_close(&directory);
    return error;
}

/* Being wary costs reads, and only passing a step over is silent: if one is taken for complete by
 * mistake, reading it fails. */
int dio_step_judge(struct dio_catalog *catalog, const char *series, uint64_t number,
                   uint64_t began_ns, struct dio_step *step)
{
    struct dio_step_walk walk = {catalog, series, began_ns, .until_decided = true};
    int error = dio_step_survey(&walk, number, step);
    if (error || dio_step_is_complete(step))
        return error;
    walk.is_wary = true;
    return dio_step_survey(&walk, number, step);
}

int dio_step_fail_in_doubt(const char *series, const struct dio_step *step)
{
    const struct dio_doubts *doubts = &step->doubts;
    size_t named = dio_min(doubts->count, DIO_COUNT(doubts->ranks)), length = 0;
    char parts[DIO_NAME_MAX_BYTES / 2] = "";
    for (size_t i = 0; i < named && length < sizeof parts; i++)
        length +=
            (size_t)snprintf(parts + length, sizeof parts - length, "%s%s%" PRIu32, i ? ", " : "",
                             dio_step_path(series, step->number).text, doubts->ranks[i]);
    return dio_fail(-ENODATA,
                    "step %" PRIu64 " may be complete, but the commit log does not vouch for %s%s. "
                    "Restore .dartio/commits, ask for an earlier step, or move this one away",
                    step->number, parts, doubts->count > named ? " and more" : "");
}

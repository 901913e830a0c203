#include "operate/search.h"

#include "store/path.h"
#include "store/survey.h"

#include <stdio.h>

int dio_search_step(const struct dio_search *search, const char *series, uint64_t step)
{
    struct dio_survey *survey;
    int error = dio_survey_take(search->catalog, series, step, DIO_SURVEY_PARTS, &survey);
    if (!error && survey->step.parts > 0) {
        char *kept = dio_text_copy(series);
        dio_array_add(&search->pending->texts, kept);
        dio_array_add(&search->pending->list,
                      ((struct dio_output){{kept, step}, "", search->chain, ""}));
    }
    dio_survey_release(&survey);
    return error;
}

int dio_search_series(const struct dio_search *search, const char *series)
{
    dio_numbers steps;
    int error = dio_series_list(search->catalog, series, &steps);
    for (size_t i = 0; i < steps.count && !error; i++)
        error = dio_search_step(search, series, steps.items[i]);
    free(steps.items);
    return error;
}

struct folder {
    const struct dio_search *search;
    const char *path; /* empty for the destination itself */
    bool is_step;     /* then its numbered entries are parts, and not worth a look each */
};

static int search_entry(void *context, const char *entry)
{
    const struct folder *parent = context;
    const struct dio_search *search = parent->search;
    uint64_t step;
    bool is_number = dio_parse_step_number(entry, strlen(entry), &step);
    char path[DIO_NAME_MAX_BYTES + 1];
    int length =
        snprintf(path, sizeof path, "%s%s%s", parent->path, parent->path[0] ? "/" : "", entry);
    struct dio_file_status status;
    if ((is_number && parent->is_step) || length > DIO_NAME_MAX_BYTES ||
        !dio_name_is_normal(path) || dio_fs_status(search->catalog->root, path, 0, &status) != 0 ||
        !S_ISDIR(status.mode))
        return 0;
    size_t found = search->pending->list.count;
    int error = is_number && parent->path[0] ? dio_search_step(search, parent->path, step) : 0;
    if (!error)
        error = dio_fs_list(search->catalog->root, path, search_entry,
                            &(struct folder){search, path, search->pending->list.count > found});
    return error == -EACCES || dio_fs_is_gone(error) ? 0 : error;
}

int dio_search_all(const struct dio_search *search)
{
    int error = dio_fs_list(search->catalog->root, "", search_entry, &(struct folder){search, ""});
    return error ? dio_fail(error, "cannot search %s for steps: %s", search->catalog->destination,
                            dio_strerror(error))
                 : 0;
}

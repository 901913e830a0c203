#include "store/copied_steps.h"

#include "store/completion.h"
#include "store/latest.h"
#include "store/metadata.h"
#include "store/survey.h"

#include <inttypes.h>
#include <stdio.h>

struct step_name {
    char series[DIO_NAME_MAX_BYTES + sizeof "/0"];
    uint64_t number;
};

/* `suffix` makes a part's name of `name`. */
static bool parse_step(const char *name, const char *suffix, struct step_name *step)
{
    struct dio_step_name parsed;
    snprintf(step->series, sizeof step->series, "%s%s", name, suffix);
    if (!dio_parse_part_name(step->series, &parsed))
        return false;
    step->series[parsed.series_length] = '\0';
    step->number = parsed.step;
    return true;
}

/* Steps that are not worth sending. */

struct complete_steps {
    struct dio_cached cached;
    DIO_ARRAY(struct dio_step) steps; /* ascending */
};

struct question {
    struct dio_catalog *catalog;
    const char *series;
};

static void destroy(struct dio_cached *item)
{
    struct complete_steps *found = DIO_CONTAINER(item, struct complete_steps, cached);
    free(found->steps.items);
    free(found);
}

/* A step that is missed here only has older ones sent in vain. */
static int find_complete_steps(void *context, struct dio_cached **item)
{
    const struct question *question = context;
    if (*item)
        return 0;
    struct complete_steps *found = dio_must_allocate(sizeof *found);
    found->cached = (struct dio_cached){1, 0, destroy};
    dio_numbers numbers;
    dio_series_list(question->catalog, question->series, &numbers);
    for (size_t i = 0; i < numbers.count; i++) {
        struct dio_step step;
        if (dio_complete_step(question->catalog, question->series, numbers.items[i], &step) == 0)
            dio_array_add(&found->steps, step);
        question->catalog->progress++;
    }
    free(numbers.items);
    *item = &found->cached;
    return 0;
}

static bool is_expired_by(const struct complete_steps *found, uint64_t keep, uint64_t number,
                          struct dio_provenance part)
{
    DIO_ARRAY(struct dio_kept_step) steps = {0};
    dio_array_add(&steps, ((struct dio_kept_step){{number}, &part}));
    dio_step_add(&steps.items[0].step, &part);
    for (size_t i = 0; i < found->steps.count; i++) {
        if (found->steps.items[i].number > number)
            dio_array_add(&steps, ((struct dio_kept_step){found->steps.items[i]}));
    }
    bool is_expired = dio_step_is_expired(steps.items, steps.count, 0, keep);
    free(steps.items);
    return is_expired;
}

bool dio_copy_is_expired(struct dio_directory *directory, const struct dio_message *request)
{
    struct dio_catalog *catalog = &directory->catalog;
    const struct dio_fetch *fetch = &request->fetch;
    struct step_name step;
    if (!directory->keep_steps || !fetch->writer.is_copy || !parse_step(request->text, "", &step))
        return false;
    char key[sizeof step.series + 32];
    snprintf(key, sizeof key, "%s/copy-%" PRIx64, step.series, fetch->run);
    struct dio_cached *item;
    bool is_expired =
        dio_cache_get(&catalog->answers, key, 0, find_complete_steps,
                      &(struct question){catalog, step.series}, &item) == 0 &&
        is_expired_by(DIO_CONTAINER(item, struct complete_steps, cached), directory->keep_steps,
                      step.number, (struct dio_provenance){.writer = fetch->writer});
    dio_cached_release(item);
    dio_cache_trim(&catalog->answers);
    return is_expired;
}

/* A step's mode and times. */

/* Setting them makes the completion record stale, and making a new one moves the times. So the
 * record is begun before, and filled afterwards. */
static int set_around_record(struct dio_directory *directory, const struct step_name *step,
                             const struct dio_message *request)
{
    struct dio_catalog *catalog = &directory->catalog;
    struct dio_folder *folder;
    int record = -1;
    if (dio_folder_find(&catalog->folders, dio_step_path(step->series, step->number).text,
                        DIO_FOLDER_READ, &folder) == 0 &&
        !dio_has_metadata(folder->fd, &request->fetch.metadata)) {
        do
            record = dio_completion_begin(folder->fd);
        while (record == -EEXIST && dio_completion_withdraw(folder->fd, catalog->kind) == 0);
    }
    int error = dio_set_metadata(directory, request);
    if (record >= 0)
        dio_survey_record(catalog, folder, step->number, record);
    dio_folder_release(&folder);
    return error;
}

/* This comes after all of a copy's files. Its steps have arrived side by side, so a part may have
 * come after its step was pruned: the steward is to look again. */
int dio_copy_set_metadata(struct dio_directory *directory, struct dio_steward *steward,
                          const struct dio_message *request)
{
    struct step_name name;
    if (!parse_step(request->text, "/0", &name))
        return dio_set_metadata(directory, request);
    struct dio_step step = {0};
    bool is_complete = request->fetch.version == 0 &&
                       dio_complete_step(&directory->catalog, name.series, name.number, &step) == 0;
    int error = is_complete && step.first.writer.writers > DIO_SMALL_STEP_WRITERS
                    ? set_around_record(directory, &name, request)
                    : dio_set_metadata(directory, request);
    if (is_complete && directory->keep_steps)
        dio_steward_post(steward, name.series, name.number, &step.first.writer);
    return dio_fs_is_gone(error) && directory->keep_steps ? 0 : error;
}

/* Steps as a restart finds them, and the parts that they have lost. */
#include "inspect/inventory.h"

#include "store/survey.h"

bool parse_step_id(const char *name, size_t length, struct dio_step_id *id)
{
    const char *slash = memrchr(name, '/', length), *number = slash ? slash + 1 : name;
    if (!dio_parse_step_number(number, (size_t)(name + length - number), &id->number))
        return false;
    id->series = slash ? must_format("%.*s", (int)(slash - name), name) : must_format(".");
    return true;
}

/* A plain copy under a part's name stops a restart too, but it is as it was committed. */
static bool has_lost_records(const struct dio_survey *survey)
{
    for (size_t i = 0; i < survey->parts.count; i++) {
        const struct dio_part *part = &survey->parts.items[i];
        if (part->state == DIO_PART_DOUBTFUL &&
            (!part->seal || part->seal->provenance.writer.writers > 0))
            return true;
    }
    return false;
}

static void add_faults(struct inventory *inventory, const struct step *step,
                       const struct dio_survey *survey)
{
    for (size_t i = 0; i < survey->manifests.damage.count; i++)
        inventory_add(inventory, item_damaged_segment(step->path, DIO_MANIFEST,
                                                      survey->manifests.damage.items[i]));
    if (step->series && dio_step_is_in_doubt(&step->found) && has_lost_records(survey)) {
        dio_step_fail_in_doubt(step->series, &step->found);
        inventory_add(inventory, item_of_directory(step->path, ITEM_DOUBTFUL));
    }
}

static void take_parts(struct inventory *inventory, struct step *step,
                       const struct dio_survey *survey)
{
    pthread_mutex_lock(&inventory->lock);
    for (size_t i = 0; i < survey->parts.count; i++) {
        const struct dio_part *part = &survey->parts.items[i];
        if (part->state != DIO_PART_COMMITTED)
            continue;
        step->size_bytes += part->size_bytes;
        if (part->logged)
            dio_array_add(&inventory->logged_versions, dio_seal_version(part->logged));
    }
    pthread_mutex_unlock(&inventory->lock);
}

static void drop_committed(dio_numbers *ranks, const struct dio_survey *survey)
{
    dio_numbers_sort(ranks);
    const struct dio_part *parts = survey->parts.items;
    size_t kept = 0;
    for (size_t r = 0, p = 0; r < ranks->count; r++) {
        uint64_t rank = ranks->items[r];
        while (p < survey->parts.count && parts[p].rank < rank)
            p++;
        if (p == survey->parts.count || parts[p].rank != rank ||
            parts[p].state != DIO_PART_COMMITTED)
            ranks->items[kept++] = rank;
    }
    ranks->count = kept;
}

/* Returns whether there is anything of a step. */
static bool survey_step(struct inventory *inventory, struct step *step, dio_numbers *ranks)
{
    struct dio_survey *survey;
    int error = dio_survey_take_at(inventory->catalog, step->path, step->found.number,
                                   DIO_SURVEY_PARTS, &survey);
    if (error) {
        step->failure = must_format("%s", dio_error_text());
        return true;
    }
    step->found = survey->step;
    add_faults(inventory, step, survey);
    take_parts(inventory, step, survey);
    drop_committed(ranks, survey);
    bool is_step =
        step->found.parts > 0 || (dio_step_is_in_doubt(&step->found) && has_lost_records(survey));
    dio_survey_release(&survey);
    return is_step;
}

/* Manifests make a step of any directory. Without them it may hold parts that the log knows, or
 * whose records are lost, but only if it lies in a series. */
void add_step(struct inventory *inventory, const char *path, bool has_manifests, dio_numbers *ranks)
{
    struct dio_step_id id = {0};
    bool is_numbered = path[0] && parse_step_id(path, strlen(path) - 1, &id);
    bool is_in_series = is_numbered && strcmp(id.series, ".") != 0;
    struct step step = {must_format("%s", path), (char *)id.series, {id.number}};
    if (has_manifests)
        inventory->has_met_manifests = true;
    bool may_be_step = has_manifests || (is_in_series && ranks->count > 0);
    if (may_be_step && (survey_step(inventory, &step, ranks) || has_manifests)) {
        pthread_mutex_lock(&inventory->lock);
        dio_array_add(&inventory->steps, step);
        pthread_mutex_unlock(&inventory->lock);
    } else {
        free(step.path);
        free(step.series);
    }
}

/* Missing parts. */

static const struct dio_seal *last_confirmed(struct dio_seals seals)
{
    const struct dio_seal *last = NULL;
    for (size_t i = 0; i < seals.count; i++) {
        const struct dio_seal *seal = &seals.items[i];
        if (seal->is_confirmed && (!last || dio_is_later(&seal->provenance, &last->provenance)))
            last = seal;
    }
    return last;
}

struct search {
    struct dio_catalog *catalog;
    const struct dio_folder *step;
    dio_numbers ranks;
    struct dio_manifests manifests;
    const struct dio_seal **lost; /* for each of the ranks, or NULL */
};

static int look_again(void *context, size_t index)
{
    const struct search *search = context;
    uint64_t rank = search->ranks.items[index];
    const struct dio_seal *seal = last_confirmed(dio_manifests_of_rank(&search->manifests, rank));
    struct dio_file_status status;
    int error = seal ? dio_path_status_in(search->catalog->root, search->step->fd,
                                          dio_rank_name(rank).text, &status)
                     : 0;
    if (seal && (error ? error == -ENOENT : !S_ISREG(status.mode)))
        search->lost[index] = seal;
    return 0;
}

/* From the moment that a pruner empties a name until it has dropped the record, the step has a part
 * that is set aside. So a record that outlasts a listing without any was not being removed. */
void find_missing_parts(struct dio_catalog *catalog, const struct dio_folder *step,
                        dio_numbers ranks, item_list *missing)
{
    struct search search = {catalog, step, ranks,
                            .lost =
                                dio_must_allocate((ranks.count + 1) * sizeof(struct dio_seal *))};
    if (ranks.count > 0 && dio_manifests_read(catalog, step->fd, false, &search.manifests) == 0 &&
        search.manifests.listing.asides.count == 0)
        dio_parallel_for(catalog->parallel, ranks.count, look_again, &search);
    for (size_t i = 0; i < ranks.count; i++) {
        if (search.lost[i])
            dio_array_add(missing, item_missing(must_format("%s%s", step->path,
                                                            dio_rank_name(ranks.items[i]).text),
                                                search.lost[i]));
    }
    dio_manifests_free(&search.manifests);
    free(search.lost);
}

/* The last commit of a name in the log is missing unless --keep took it, or it is found under
 * another name. Suspects are cleared by the cheapest evidence first. */
#include "inspect/inventory.h"

#include "store/runs.h"
#include "store/survey.h"

struct inquiry {
    struct inventory *inventory;
    item_list suspects; /* a cleared one is ITEM_GONE */
};

static int ascending(const void *a, const void *b)
{
    return dio_compare(*(const uint64_t *)a, *(const uint64_t *)b);
}

static bool was_found(const struct inventory *inventory, uint64_t version)
{
    const dio_numbers *found = &inventory->logged_versions;
    return found->count && bsearch(&version, found->items, found->count, sizeof version, ascending);
}

static bool is_selected(const struct inventory *inventory, const char *name)
{
    for (size_t i = 0; i < inventory->selection.count; i++) {
        if (is_within(name, inventory->selection.items[i]))
            return true;
    }
    return inventory->selection.count == 0;
}

static const struct dio_seal *expected_seal(struct dio_log_index *log, const char *name)
{
    const struct dio_log_entry *last = dio_log_last_published(log, name);
    return last && !last->is_expired ? &last->seal : NULL;
}

static void name_suspects(struct inquiry *inquiry)
{
    struct dio_log_index *log = must_lock_log(inquiry->inventory->catalog);
    dio_list_each (entry, &log->entries, struct dio_log_entry, in_index) {
        if (!entry->name || entry != dio_log_by_name(log, entry->name) || /* each name once */
            !is_selected(inquiry->inventory, entry->name))
            continue;
        const struct dio_seal *seal = expected_seal(log, entry->name);
        if (seal && !was_found(inquiry->inventory, dio_seal_version(seal)))
            dio_array_add(&inquiry->suspects, item_missing(must_format("%s", entry->name), seal));
    }
    dio_log_index_unlock(log);
    dio_array_sort(&inquiry->suspects, item_compare);
}

/* Returns whether any are left. */
static bool drop_cleared(item_list *suspects)
{
    size_t count = 0;
    for (size_t i = 0; i < suspects->count; i++) {
        if (suspects->items[i].state == ITEM_GONE)
            item_free(&suspects->items[i]);
        else
            suspects->items[count++] = suspects->items[i];
    }
    suspects->count = count;
    return count > 0;
}

static int clear_if_occupied(void *context, size_t index)
{
    const struct inquiry *inquiry = context;
    struct item *item = &inquiry->suspects.items[index];
    struct dio_file_status status;
    int error = dio_path_status(inquiry->inventory->catalog->root, item->name, &status);
    if (error ? error != -ENOENT && error != -ENOTDIR && error != -ELOOP : S_ISREG(status.mode))
        item->state = ITEM_GONE;
    return 0;
}

/* A part that takes the name of a logged file leaves no trace in the log, and nor does its removal
 * by --keep. That may have happened once a run has written to the series, unless the step still has
 * a logged part: they would have gone together. */
static bool may_have_been_pruned(struct dio_catalog *catalog, const char *series,
                                 const struct dio_survey *survey)
{
    for (size_t i = 0; i < survey->parts.count; i++) {
        if (survey->parts.items[i].logged && survey->parts.items[i].state == DIO_PART_COMMITTED)
            return false;
    }
    struct dio_runs runs;
    dio_runs_read(catalog, series, &runs);
    free(runs.items);
    return runs.count > 0;
}

/* Takes the suspects of one step. Where its manifests know a rank, they have the last word. */
static void clear_superseded_in(struct dio_catalog *catalog, struct dio_step_name step,
                                struct item *suspects, size_t count)
{
    char *series = must_format("%.*s", (int)step.series_length, suspects->name);
    struct dio_survey *survey;
    if (dio_survey_take(catalog, series, step.step, DIO_SURVEY_FILES, &survey) == 0) {
        bool is_pruned = may_have_been_pruned(catalog, series, survey);
        for (struct item *item = suspects; item < suspects + count; item++) {
            dio_parse_part_name(item->name, &step);
            if (is_pruned || dio_manifests_of_rank(&survey->manifests, step.rank).count > 0)
                item->state = ITEM_GONE;
        }
    }
    dio_survey_release(&survey);
    free(series);
}

static bool is_of_step(const struct item *item, const struct item *first, struct dio_step_name step)
{
    struct dio_step_name own;
    return dio_parse_part_name(item->name, &own) && own.step == step.step &&
           own.series_length == step.series_length &&
           memcmp(item->name, first->name, own.series_length) == 0;
}

static void clear_superseded(struct inquiry *inquiry)
{
    struct item *suspects = inquiry->suspects.items;
    for (size_t first = 0, end = 1; first < inquiry->suspects.count; first = end++) {
        struct dio_step_name step;
        if (!dio_parse_part_name(suspects[first].name, &step))
            continue;
        while (end < inquiry->suspects.count && is_of_step(&suspects[end], &suspects[first], step))
            end++;
        clear_superseded_in(inquiry->inventory->catalog, step, &suspects[first], end - first);
    }
}

/* The first walk may have been of a selection, or have passed before the file was committed. */
static void clear_renamed(struct inquiry *inquiry)
{
    struct inventory whole;
    inventory_init(&whole, inquiry->inventory->catalog, (name_list){0});
    inventory_find(&whole);
    for (size_t i = 0; i < inquiry->suspects.count; i++) {
        if (was_found(&whole, inquiry->suspects.items[i].version))
            inquiry->suspects.items[i].state = ITEM_GONE;
    }
    inventory_free(&whole);
}

/* --keep writes to the log before it removes a file. */
static void clear_expired(struct inquiry *inquiry)
{
    struct dio_log_index *log = must_lock_log(inquiry->inventory->catalog);
    for (size_t i = 0; i < inquiry->suspects.count; i++) {
        struct item *item = &inquiry->suspects.items[i];
        const struct dio_seal *seal = expected_seal(log, item->name);
        if (!seal || dio_seal_version(seal) != item->version)
            item->state = ITEM_GONE;
    }
    dio_log_index_unlock(log);
}

static void clear_occupied(struct inquiry *inquiry)
{
    dio_parallel_for(inquiry->inventory->catalog->parallel, inquiry->suspects.count,
                     clear_if_occupied, inquiry);
}

void add_missing(struct inventory *inventory)
{
    static void (*const clearings[])(struct inquiry *) = {clear_occupied, clear_superseded,
                                                          clear_expired, clear_renamed};
    struct inquiry inquiry = {inventory};
    name_suspects(&inquiry);
    for (size_t i = 0; drop_cleared(&inquiry.suspects) && i < DIO_COUNT(clearings); i++)
        clearings[i](&inquiry);
    for (size_t i = 0; i < inquiry.suspects.count; i++) {
        allow_for_interception(inventory, &inquiry.suspects.items[i]);
        inventory_add(inventory, inquiry.suspects.items[i]);
    }
    free(inquiry.suspects.items);
}

#include "inspect/inventory.h"

#include "base/json.h"
#include "store/latest.h"

struct series {
    const struct step *steps;
    size_t count;
    struct dio_step latest;
    char *reason; /* why a restart would fail, or NULL */
};

struct listing {
    struct dio_catalog *catalog;
    DIO_ARRAY(struct series) series;
};

static int find_latest(void *context, size_t index)
{
    const struct listing *listing = context;
    struct series *series = &listing->series.items[index];
    int error =
        dio_latest_step(listing->catalog, series->steps->series, UINT64_MAX, &series->latest);
    if (error && error != -ENOENT)
        series->reason = must_format("%s", dio_error_text());
    return 0;
}

/* A later run has gone back, and completed a lower step. */
static bool is_abandoned(const struct dio_step *step, const struct dio_step *latest)
{
    return dio_step_is_complete(step) && dio_step_is_complete(latest) &&
           step->number > latest->number &&
           step->first.writer.run_order < latest->first.writer.run_order;
}

/* `series` is NULL for a step that has been taken out of its own. */
static void print_step(const struct step *step, const struct series *series)
{
    const struct dio_step *found = &step->found;
    if (found->parts == 0)
        return;
    struct dio_json json = dio_json_start(stdout, 0);
    dio_json_text(&json, "kind", series ? "step" : "lone_step");
    if (series) {
        dio_json_text(&json, "series", step->series);
        dio_json_integer(&json, "step", found->number);
        dio_json_bool(&json, "abandoned", is_abandoned(found, &series->latest));
    } else if (step->path[0]) {
        dio_json_bytes(&json, "name", step->path, strlen(step->path) - 1);
    } else {
        dio_json_text(&json, "name", ".");
    }
    dio_json_bool(&json, "complete", dio_step_is_complete(found));
    dio_json_integer(&json, "writers", found->first.writer.writers);
    dio_json_integer(&json, "parts", found->matching);
    dio_json_integer(&json, "other_parts", found->parts - found->matching);
    dio_json_integer(&json, "size_bytes", found->size_bytes);
    dio_json_integer(&json, "unix_time_s", found->unix_time_ns / DIO_SECOND_NS);
    dio_json_finish(&json);
}

static void print_series(const struct series *series)
{
    struct dio_json json = dio_json_start(stdout, 0);
    dio_json_text(&json, "kind", "series");
    dio_json_text(&json, "series", series->steps->series);
    if (dio_step_is_complete(&series->latest))
        dio_json_integer(&json, "latest_step", series->latest.number);
    dio_json_text(&json, "reason", series->reason ? series->reason : "");
    dio_json_finish(&json);
    for (size_t i = 0; i < series->count; i++)
        print_step(&series->steps[i], series);
}

static void print_steps(const struct inventory *inventory)
{
    struct listing listing = {inventory->catalog};
    for (size_t i = 0; i < inventory->steps.count; i++) {
        const struct step *step = &inventory->steps.items[i];
        if (!step->series)
            print_step(step, NULL);
        else if (listing.series.count > 0 && strcmp(step[-1].series, step->series) == 0)
            listing.series.items[listing.series.count - 1].count++;
        else
            dio_array_add(&listing.series, ((struct series){step, 1}));
    }
    dio_parallel_for(inventory->catalog->parallel, listing.series.count, find_latest, &listing);
    for (size_t i = 0; i < listing.series.count; i++) {
        print_series(&listing.series.items[i]);
        free(listing.series.items[i].reason);
    }
    free(listing.series.items);
}

static void add_unreadable_steps(struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->steps.count; i++) {
        const struct step *step = &inventory->steps.items[i];
        if (step->failure) {
            dio_fail(-EIO, "%s", step->failure);
            inventory_add(inventory, item_of_directory(step->path, ITEM_UNREADABLE));
        }
    }
    dio_array_sort(&inventory->items, item_compare);
}

/* As one that is committed while its step is being surveyed. */
static bool is_sound_part(const struct item *item)
{
    return item->state == ITEM_COMMITTED &&
           dio_parse_step_name(item->name, &item->provenance.writer, &(struct dio_step_name){0});
}

int list(struct inventory *inventory)
{
    inventory_take(inventory, false);
    add_unreadable_steps(inventory);
    for (size_t i = 0; i < inventory->items.count; i++) {
        if (!is_sound_part(&inventory->items.items[i]))
            item_print(&inventory->items.items[i]);
    }
    print_steps(inventory);
    return 0;
}

/* dart_get_summary: a variable's totals, from the notes of its boxes. */
#include "arrays/totals.h"
#include "arrays/variable.h"
#include "client/client.h"
#include "client/step.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

struct tally {
    const char *name;
    dart_summary *summary;

    struct dio_step_view *step;
    struct dio_variable variable;
    uint64_t *shown; /* for each tile, how many of the array's elements come from it */
    size_t next_tile;
    struct dio_totals totals;
};

static int add_boxes(void *context, uint32_t rank, const struct dio_index *index)
{
    struct tally *tally = context;
    return dio_variable_add(&tally->variable, rank, index, NULL);
}

static int count_shown(void *context, const struct dio_tile *tile, const struct dio_box *part)
{
    struct tally *tally = context;
    if (tile)
        tally->shown[tile - tally->variable.tiles] += dio_box_volume(part);
    return 0;
}

static int refuse(int error, const struct dio_entry *box, uint32_t rank, const char *reason)
{
    return dio_fail(error, "%s: rank %" PRIu32 "'s box with start %s and count %s %s",
                    box->variable, rank, dio_format_dims(box->box.ndim, box->box.start).text,
                    dio_format_dims(box->box.ndim, box->box.count).text, reason);
}

/* A box's notes are of all of it, so it must count either wholly or not at all. */
static int add_notes(void *context, uint32_t rank, const struct dio_index *index)
{
    struct tally *tally = context;
    size_t position = 0;
    for (struct dio_entry entry; dio_index_next(index, &position, &entry);) {
        uint64_t volume = dio_entry_is_box_of(&entry, tally->name) ? dio_box_volume(&entry.box) : 0;
        uint64_t shown = volume > 0 ? tally->shown[tally->next_tile++] : 0;
        if (shown == 0)
            continue;
        if (shown < volume)
            return refuse(-ENOTSUP, &entry, rank,
                          "partly overlaps another, so their summaries cannot be added up");
        struct dio_totals totals = {entry.type};
        if (!dio_totals_read(index, position, &totals))
            return refuse(-ENODATA, &entry, rank,
                          "has no summary; give every writer the option operators=summary");
        dio_totals_add(&tally->totals, &totals);
    }
    return 0;
}

static int search(struct tally *tally,
                  int (*visit)(void *context, uint32_t rank, const struct dio_index *index))
{
    return dio_step_search(tally->step, (struct dio_step_search){dio_query_boxes(tally->name, NULL),
                                                                 tally->name, visit, NULL, tally});
}

/* The second search meets the boxes in the order in which the first made tiles of them. */
static int add_up(struct tally *tally)
{
    const dart_info *info = &tally->variable.info;
    struct dio_box whole = dio_box_make(info->ndim, NULL, info->shape);
    tally->totals.type = info->type;
    tally->shown = calloc(tally->variable.tile_count + 1, sizeof *tally->shown);
    if (!tally->shown)
        return dio_fail(-ENOMEM, "out of memory");
    int error = dio_variable_each_part(&tally->variable, &whole, count_shown, tally);
    if (!error)
        error = search(tally, add_notes);
    free(tally->shown);
    return error;
}

static int summarize(struct dio_step_view *step, void *context)
{
    struct tally tally = *(struct tally *)context;
    tally.step = step;
    tally.variable.name = tally.name;
    int error = search(&tally, add_boxes);
    if (!error)
        error = tally.variable.found ? add_up(&tally) : dio_step_lacks(step, tally.name);
    if (!error)
        *tally.summary = dio_totals_summary(&tally.totals);
    free(tally.variable.tiles);
    return error;
}

int dart_get_summary(dart_client *client, const char *series, uint64_t step, const char *variable,
                     dart_summary *summary)
{
    if (!variable || !summary)
        return dio_fail(-EINVAL,
                        "the variable's name is NULL, or there is nowhere to put the summary");
    return dio_with_step(client, series, step, summarize, &(struct tally){variable, summary});
}

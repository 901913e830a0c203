/* How operators' outputs stand: their statuses and the daemons' pending jobs, held against what is
 * there.
 */
#include "inspect/inventory.h"

#include "base/error.h"
#include "base/options.h"
#include "base/system.h"
#include "derive/snapshot.h"

#include <errno.h>
#include <stdio.h>

struct descent {
    int root, depth;
    const char *directory;
    struct dio_outputs *outputs;
};

/* Statuses lie two directories down: the series', and the step's. */
static int descend(void *context, const char *entry)
{
    struct descent below = *(struct descent *)context;
    struct dio_ledger_path path;
    snprintf(path.text, sizeof path.text, "%s%s/", below.directory, entry);
    below.directory = path.text;
    if (below.depth++ == 2)
        return dio_outputs_read_all(below.root, path.text, DIO_STATUS_ENDING, below.outputs);
    int directory = dio_path_open_parent(below.root, path.text, false);
    int error = directory < 0 ? directory : dio_path_each_entry(directory, "", descend, &below);
    dio_close(&directory);
    return error == -ENOENT ? 0 : error;
}

static int by_name(const void *a, const void *b)
{
    const struct dio_output *left = a, *right = b;
    int order = dio_step_id_compare(left->step, right->step);
    return order ? order : strcmp(left->suffix, right->suffix);
}

/* A status comes before a pending job for the same output, which is always pending. */
static int by_name_and_progress(const void *a, const void *b)
{
    int order = by_name(a, b);
    return order ? order
                 : (int)((const struct dio_output *)b)->state -
                       (int)((const struct dio_output *)a)->state;
}

/* Returns the reason, or NULL for an output that went with its step. */
static const char *judge(const struct dio_output *output, const struct dio_snapshot *step,
                         enum item_state *state)
{
    bool is_gone = step->rank_parts.count == 0;
    *state = ITEM_PENDING;
    if (output->state == DIO_OUTPUT_PENDING && step->version)
        return "its operator has not finished";
    if (output->state == DIO_OUTPUT_PENDING) {
        *state = ITEM_WAITING;
        return is_gone ? NULL : "its step is incomplete";
    }
    if (output->version && step->version && output->version != step->version)
        return "its step has been written anew since";
    if (output->state == DIO_OUTPUT_FAILED) {
        *state = step->version ? ITEM_FAILED : ITEM_FORGONE;
        return output->reason;
    }
    *state = ITEM_DONE;
    if (dio_output_is_in_place(step->catalog->root, output))
        return output->reason;
    *state = ITEM_MISSING;
    return is_gone ? NULL : "it was made, and is gone or of another size";
}

static int by_text(const void *a, const void *b)
{
    return strcmp(((const struct item *)a)->name, ((const struct item *)b)->name);
}

/* The first `file_count` items are sorted by_text. */
static void add_output(struct inventory *inventory, size_t file_count,
                       const struct dio_output *output, const struct dio_snapshot *step)
{
    struct item item = {.size_bytes = output->size_bytes};
    const char *reason = judge(output, step, &item.state);
    if (!reason)
        return;
    item.name = must_copy(dio_output_name(output->step, output->suffix).text);
    item.reason = must_copy(reason);
    item.step_length = strlen(item.name) - strlen(output->suffix) - 1;
    struct item *file =
        file_count ? bsearch(&item, inventory->items.items, file_count, sizeof item, by_text)
                   : NULL;
    if (file && file->state == ITEM_UNCHECKED) {
        free(file->name);
        free(file->reason);
        *file = item;
    } else {
        dio_array_add(&inventory->items, item);
    }
}

/* Pending jobs are read first: a status is written before its pending job goes, so no output slips
 * between. */
void add_outputs(struct inventory *inventory)
{
    int root = inventory->catalog.root;
    struct dio_outputs outputs = {0};
    int error =
        dio_outputs_read_all(root, DIO_LEDGER_PENDING_JOBS, DIO_PENDING_JOB_ENDING, &outputs);
    error = error ? error : descend(&(struct descent){root, 0, DIO_LEDGER, &outputs}, "steps");
    if (error)
        dio_exit_usage("cannot read " DIO_LEDGER ": %s", dio_strerror(error));
    dio_array_sort(&outputs.list, by_name_and_progress);
    dio_array_sort(&inventory->items, by_text);
    size_t file_count = inventory->items.count;
    const struct dio_output *all = outputs.list.items;
    for (size_t i = 0; i < outputs.list.count;) {
        struct dio_snapshot step;
        dio_snapshot_take(&step, &inventory->catalog, all[i].step); /* the files show any fault */
        for (; i < outputs.list.count && dio_step_id_compare(all[i].step, step.step) == 0; i++) {
            if (all[i].suffix[0] && (i == 0 || by_name(&all[i - 1], &all[i]) != 0))
                add_output(inventory, file_count, &all[i], &step);
        }
        dio_snapshot_free(&step);
    }
    dio_outputs_free(&outputs);
}

/* How operators' outputs stand: their statuses and the daemons' pending jobs, held against what is
 * there.
 */
#include "inspect/inventory.h"

#include "base/options.h"
#include "derive/snapshot.h"

/* Reading the ledger. */

struct reading {
    struct dio_catalog *catalog;
    name_list directories; /* of statuses */
    pthread_mutex_t lock;
    struct dio_outputs outputs;
};

struct descent {
    struct reading *reading;
    int depth;
    const char *directory;
};

/* Statuses lie two directories down: the series', and the step's. */
static int descend(void *context, const char *entry)
{
    struct descent below = *(struct descent *)context;
    char *path = must_format("%s%s/", below.directory, entry);
    if (below.depth++ == 2) {
        dio_array_add(&below.reading->directories, path);
        return 0;
    }
    below.directory = path;
    int directory = dio_path_open_parent(below.reading->catalog->root, path, false);
    int error = directory < 0 ? directory : dio_path_each_entry(directory, "", descend, &below);
    dio_fs_close(&directory);
    free(path);
    return dio_fs_is_gone(error) ? 0 : error;
}

/* For a name like SERIES/STEP or SERIES/STEP.SUFFIX. */
static void add_directory_of(struct reading *reading, const char *name)
{
    const char *entry = dio_path_last_part(name);
    struct dio_step_id step;
    if (!parse_step_id(name, (size_t)(entry - name) + strcspn(entry, "."), &step))
        return;
    dio_array_add(&reading->directories,
                  must_format("%s", dio_ledger_path(DIO_LEDGER_STEPS, step, "").text));
    free((char *)step.series);
}

static int read_statuses(void *context, size_t index)
{
    struct reading *reading = context;
    struct dio_outputs own = {0};
    int error = dio_outputs_read_all(reading->catalog->root, reading->directories.items[index],
                                     DIO_STATUS_ENDING, &own);
    pthread_mutex_lock(&reading->lock);
    for (size_t i = 0; i < own.list.count; i++)
        dio_array_add(&reading->outputs.list, own.list.items[i]);
    for (size_t i = 0; i < own.texts.count; i++)
        dio_array_add(&reading->outputs.texts, own.texts.items[i]);
    pthread_mutex_unlock(&reading->lock);
    free(own.list.items);
    free(own.texts.items);
    return error;
}

/* Pending jobs are read first: a status is written before its pending job goes, so no output slips
 * between. */
static struct dio_outputs read_ledger(const struct inventory *inventory)
{
    struct dio_catalog *catalog = inventory->catalog;
    struct reading reading = {catalog, .lock = PTHREAD_MUTEX_INITIALIZER};
    int error = dio_outputs_read_all(catalog->root, DIO_LEDGER_PENDING_JOBS, DIO_PENDING_JOB_ENDING,
                                     &reading.outputs);
    if (!error && inventory->is_open_ended)
        error = descend(&(struct descent){&reading, 0, DIO_LEDGER}, "steps");
    for (size_t i = 0; i < inventory->selection.count && !inventory->is_open_ended; i++)
        add_directory_of(&reading, inventory->selection.items[i]);
    if (!error)
        error =
            dio_parallel_for(catalog->parallel, reading.directories.count, read_statuses, &reading);
    if (error)
        dio_exit_usage("cannot read " DIO_LEDGER ": %s", dio_strerror(error));
    for (size_t i = 0; i < reading.directories.count; i++)
        free(reading.directories.items[i]);
    free(reading.directories.items);
    return reading.outputs;
}

/* Judging. */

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

struct trial {
    struct dio_catalog *catalog;
    DIO_ARRAY(const struct dio_output *) outputs; /* by step, and each once */
    item_list items;                              /* one for each; ITEM_GONE until it is judged */
    dio_numbers firsts;                           /* where each step's outputs begin, and the end */
};

static bool is_selected(const struct inventory *inventory, const struct item *item)
{
    for (size_t i = 0; i < inventory->selection.count; i++) {
        const char *name = inventory->selection.items[i];
        if (is_within(item->name, name) ||
            (strlen(name) == item->step_length && memcmp(name, item->name, item->step_length) == 0))
            return true;
    }
    return inventory->selection.count == 0;
}

static void admit(const struct inventory *inventory, struct trial *trial,
                  const struct dio_output *output)
{
    struct item item = {must_format("%s", dio_output_name(output->step, output->suffix).text),
                        ITEM_GONE, .size_bytes = output->size_bytes};
    item.step_length = strlen(item.name) - strlen(output->suffix) - 1;
    if (!is_selected(inventory, &item)) {
        item_free(&item);
        return;
    }
    size_t count = trial->outputs.count;
    if (count == 0 || dio_step_id_compare(trial->outputs.items[count - 1]->step, output->step) != 0)
        dio_array_add(&trial->firsts, count);
    dio_array_add(&trial->outputs, output);
    dio_array_add(&trial->items, item);
}

static int judge_step(void *context, size_t index)
{
    const struct trial *trial = context;
    size_t first = trial->firsts.items[index], end = trial->firsts.items[index + 1];
    struct dio_snapshot step; /* if it cannot be taken, the files show why */
    dio_snapshot_take(&step, trial->catalog, trial->outputs.items[first]->step);
    for (size_t i = first; i < end; i++) {
        enum item_state state;
        const char *reason = judge(trial->outputs.items[i], &step, &state);
        if (reason) {
            trial->items.items[i].state = state;
            trial->items.items[i].reason = must_format("%s", reason);
        }
    }
    dio_snapshot_free(&step);
    return 0;
}

static void merge(struct inventory *inventory, item_list outputs)
{
    size_t left = 0;
    for (size_t i = 0; i < outputs.count; i++) {
        struct item *output = &outputs.items[i], *file = inventory_lookup(inventory, output->name);
        if (output->state == ITEM_GONE) {
            item_free(output);
        } else if (file && file->state == ITEM_UNCHECKED) {
            item_free(file);
            *file = *output;
        } else {
            outputs.items[left++] = *output;
        }
    }
    for (size_t i = 0; i < left; i++)
        inventory_add(inventory, outputs.items[i]);
}

void add_outputs(struct inventory *inventory)
{
    struct dio_outputs ledger = read_ledger(inventory);
    dio_array_sort(&ledger.list, by_name_and_progress);
    struct trial trial = {inventory->catalog};
    const struct dio_output *all = ledger.list.items;
    for (size_t i = 0; i < ledger.list.count; i++) {
        if (all[i].suffix[0] && (i == 0 || by_name(&all[i - 1], &all[i]) != 0))
            admit(inventory, &trial, &all[i]);
    }
    dio_array_add(&trial.firsts, trial.outputs.count);
    dio_parallel_for(inventory->catalog->parallel, trial.firsts.count - 1, judge_step, &trial);
    merge(inventory, trial.items);
    free(trial.outputs.items);
    free(trial.items.items);
    free(trial.firsts.items);
    dio_outputs_free(&ledger);
}

#include "inspect/inventory.h"

#include "base/clock.h"
#include "base/options.h"
#include "store/commit_log.h"

void inventory_init(struct inventory *inventory, struct dio_catalog *catalog, name_list selection)
{
    *inventory = (struct inventory){catalog, selection, dio_now_ns(),
                                    first_interception_unix_ns(catalog->root)};
    pthread_mutex_init(&inventory->lock, NULL);
}

static void free_step(struct step *step)
{
    free(step->path);
    free(step->series);
    free(step->failure);
}

void inventory_free(struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->items.count; i++)
        item_free(&inventory->items.items[i]);
    for (size_t i = 0; i < inventory->steps.count; i++)
        free_step(&inventory->steps.items[i]);
    free(inventory->items.items);
    free(inventory->steps.items);
    free(inventory->logged_versions.items);
}

void inventory_add(struct inventory *inventory, struct item item)
{
    pthread_mutex_lock(&inventory->lock);
    dio_array_add(&inventory->items, item);
    pthread_mutex_unlock(&inventory->lock);
}

struct item *inventory_lookup(const struct inventory *inventory, const char *name)
{
    const item_list *items = &inventory->items;
    const struct item key = {(char *)name};
    return items->count ? bsearch(&key, items->items, items->count, sizeof key, item_compare)
                        : NULL;
}

bool is_within(const char *name, const char *selected)
{
    size_t length = strlen(selected);
    return strncmp(name, selected, length) == 0 && (!name[length] || name[length] == '/');
}

struct dio_log_index *must_lock_log(struct dio_catalog *catalog)
{
    int error = dio_log_index_lock(&catalog->log, dio_now_ns());
    if (error)
        dio_exit_usage("cannot read the commit log in %s: %s", catalog->destination,
                       dio_strerror(error));
    return &catalog->log;
}

/* Selected names may overlap, so these two sort and drop what was found twice. */

static void sort_items(item_list *items)
{
    dio_array_sort(items, item_compare);
    size_t count = 0;
    for (size_t i = 0; i < items->count; i++) {
        if (count > 0 && item_compare(&items->items[count - 1], &items->items[i]) == 0)
            item_free(&items->items[i]);
        else
            items->items[count++] = items->items[i];
    }
    items->count = count;
}

static int compare_steps(const void *a, const void *b)
{
    const struct step *left = a, *right = b;
    int order = strcmp(left->series ? left->series : "", right->series ? right->series : "");
    return order ? order : strverscmp(left->path, right->path);
}

static void sort_steps(struct inventory *inventory)
{
    dio_array_sort(&inventory->steps, compare_steps);
    struct step *steps = inventory->steps.items;
    size_t count = 0;
    for (size_t i = 0; i < inventory->steps.count; i++) {
        if (count > 0 && compare_steps(&steps[count - 1], &steps[i]) == 0)
            free_step(&steps[i]);
        else
            steps[count++] = steps[i];
    }
    inventory->steps.count = count;
}

/* Identifying the files. */

static bool is_unidentified(const struct item *item)
{
    return item->state == ITEM_UNCHECKED && !item->reason;
}

/* Most files need not be opened: either the log has the very inode, or nothing in it could fit. It
 * has been read since the walk, and a record precedes its rename. */
static void look_up(struct dio_log_index *log, struct item *item)
{
    const struct dio_log_entry *entry = dio_log_by_file(log, item->file);
    if (entry && !dio_log_next(entry, DIO_BY_FILE) &&
        entry->seal.provenance.size_bytes == item->size_bytes)
        item_take_seal(item, &entry->seal);
    else if (!entry && !dio_log_by_name(log, item->name) &&
             !dio_log_may_have_size(log, item->size_bytes))
        item->reason = must_format("%s", DIO_NO_CHECKSUMS);
}

static void look_up_plain_files(struct inventory *inventory)
{
    struct dio_log_index *log = NULL;
    for (size_t i = 0; i < inventory->items.count; i++) {
        struct item *item = &inventory->items.items[i];
        if (is_unidentified(item) && !item->may_be_part)
            look_up(log = log ? log : must_lock_log(inventory->catalog), item);
    }
    if (log)
        dio_log_index_unlock(log);
}

static int open_if_unidentified(void *context, size_t index)
{
    struct inventory *inventory = context;
    struct item *item = &inventory->items.items[index];
    if (is_unidentified(item)) {
        item_examine(item, (struct examination){inventory->catalog, inventory->began_ns});
        allow_for_interception(inventory, item);
    }
    return 0;
}

static int walk_selected(void *context, size_t index)
{
    struct inventory *inventory = context;
    walk_name(inventory, inventory->selection.items[index]);
    return 0;
}

void inventory_find(struct inventory *inventory)
{
    struct dio_parallel *parallel = inventory->catalog->parallel;
    if (inventory->selection.count == 0)
        walk_all(inventory);
    dio_parallel_for(parallel, inventory->selection.count, walk_selected, inventory);
    sort_items(&inventory->items);
    sort_steps(inventory);
    look_up_plain_files(inventory);
    dio_parallel_for(parallel, inventory->items.count, open_if_unidentified, inventory);
    for (size_t i = 0; i < inventory->items.count; i++) {
        if (inventory->items.items[i].version)
            dio_array_add(&inventory->logged_versions, inventory->items.items[i].version);
    }
    dio_numbers_sort(&inventory->logged_versions);
}

/* Of as much of the log as there was cause to read. */
static void add_log_damage(struct inventory *inventory)
{
    const struct dio_log_index *log = &inventory->catalog->log;
    for (size_t i = 0; i < log->damage.count; i++)
        inventory_add(inventory,
                      item_damaged_segment(DIO_LOG_PATH, DIO_LOG_SEGMENT, log->damage.items[i]));
}

void inventory_take(struct inventory *inventory, bool with_missing)
{
    const struct dio_catalog *catalog = inventory->catalog;
    inventory_find(inventory);
    if (!inventory->has_met_manifests && !dio_path_exists(catalog->root, DIO_RESERVED_PREFIX))
        dio_exit_usage("found neither " DIO_RESERVED_PREFIX " nor a step's manifests in %s; give "
                       "the directory that a daemon had as --dir, or a copy of a series or step "
                       "with its hidden files",
                       catalog->destination);
    if (with_missing && inventory->is_open_ended)
        add_missing(inventory);
    if (inventory->selection.count == 0)
        add_log_damage(inventory);
    sort_items(&inventory->items);
    add_outputs(inventory);
    dio_array_sort(&inventory->items, item_compare);
}

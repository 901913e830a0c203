/* Reads files and steps side by side. Only faults are kept of a step's parts. */
#include "inspect/inventory.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/options.h"

#define REPORT_INTERVAL_NS (100 * DIO_MILLISECOND_NS)
#define CHUNKS_MAX_BYTES (128 * DIO_MIB) /* counting one for each file that is being read */

struct verification {
    struct inventory *inventory;

    pthread_mutex_t lock;
    pthread_cond_t file_read;
    uint64_t chunks_bytes;
    uint64_t intact_files, done_bytes, total_bytes;
    uint64_t reported_ns;
    item_list step_faults;
};

static void report(struct verification *self)
{
    struct dio_json json = dio_json_start(stdout, 0);
    dio_json_text(&json, "kind", "progress");
    dio_json_integer(&json, "intact_files", self->intact_files);
    dio_json_integer(&json, "done_bytes", self->done_bytes);
    dio_json_integer(&json, "total_bytes", dio_max(self->total_bytes, self->done_bytes));
    dio_json_finish(&json);
    fflush(stdout);
    self->reported_ns = dio_now_ns();
}

/* One file. It may be read twice, and counts once. */

struct reading {
    struct verification *verification;
    uint64_t read_bytes, counted_bytes;
};

static void note_progress(void *context, uint64_t bytes)
{
    struct reading *reading = context;
    struct verification *self = reading->verification;
    reading->read_bytes += bytes;
    if (reading->read_bytes <= reading->counted_bytes)
        return;
    pthread_mutex_lock(&self->lock);
    self->done_bytes += reading->read_bytes - reading->counted_bytes;
    reading->counted_bytes = reading->read_bytes;
    if (dio_now_ns() > self->reported_ns + REPORT_INTERVAL_NS)
        report(self);
    pthread_mutex_unlock(&self->lock);
}

static int read_file(void *context, struct dio_committed *file)
{
    struct reading *reading = context;
    struct verification *self = reading->verification;
    uint64_t chunk_bytes = dio_min(file->seal.chunk_bytes, file->status.size_bytes);
    pthread_mutex_lock(&self->lock);
    while (self->chunks_bytes > 0 && self->chunks_bytes + chunk_bytes > CHUNKS_MAX_BYTES)
        pthread_cond_wait(&self->file_read, &self->lock);
    self->chunks_bytes += chunk_bytes;
    pthread_mutex_unlock(&self->lock);

    reading->read_bytes = 0;
    int error = dio_committed_verify(self->inventory->catalog, file, note_progress, reading);
    note_progress(reading, file->status.size_bytes - reading->read_bytes);

    pthread_mutex_lock(&self->lock);
    self->chunks_bytes -= chunk_bytes;
    self->intact_files += !error;
    pthread_cond_broadcast(&self->file_read);
    pthread_mutex_unlock(&self->lock);
    return error;
}

static void check(struct verification *self, struct item *item, const struct dio_folder *step,
                  struct dio_seals seals)
{
    const struct inventory *inventory = self->inventory;
    item_examine(item, (struct examination){inventory->catalog, inventory->began_ns, step, seals,
                                            read_file, &(struct reading){self}});
    allow_for_interception(inventory, item);
}

/* One step. */

struct step_check {
    struct verification *verification;
    struct dio_folder *folder;
    struct dio_manifests manifests;
    dio_numbers ranks, vacant;
};

static void add_fault(struct verification *self, struct item item)
{
    pthread_mutex_lock(&self->lock);
    if (inventory_lookup(self->inventory, item.name))
        item_free(&item);
    else
        dio_array_add(&self->step_faults, item);
    pthread_mutex_unlock(&self->lock);
}

/* A name that is among the inventory's items is checked as one. */
static int check_part(void *context, size_t index)
{
    struct step_check *step = context;
    struct verification *self = step->verification;
    uint64_t rank = step->ranks.items[index];
    struct item item = {must_format("%s%s", step->folder->path, dio_rank_name(rank).text),
                        ITEM_COMMITTED, step->manifests.listing.manifests.count > 0};
    if (!inventory_lookup(self->inventory, item.name))
        check(self, &item, step->folder, dio_manifests_of_rank(&step->manifests, rank));
    if (item.state == ITEM_GONE) {
        pthread_mutex_lock(&self->lock);
        dio_array_add(&step->vacant, rank);
        pthread_mutex_unlock(&self->lock);
    }
    if (item.state == ITEM_COMMITTED || item.state == ITEM_GONE)
        item_free(&item);
    else
        add_fault(self, item);
    return 0;
}

/* Each that has a file, or has had one. */
static dio_numbers ranks_of(const struct dio_manifests *manifests)
{
    dio_numbers all = {0}, distinct = {0};
    for (size_t i = 0; i < manifests->listing.ranks.count; i++)
        dio_array_add(&all, manifests->listing.ranks.items[i]);
    for (size_t i = 0; i < manifests->seals.count; i++) {
        if (manifests->seals.items[i].is_confirmed)
            dio_array_add(&all, manifests->seals.items[i].rank);
    }
    dio_numbers_sort(&all);
    for (size_t i = 0; i < all.count; i++) {
        if (i == 0 || all.items[i] != all.items[i - 1])
            dio_array_add(&distinct, all.items[i]);
    }
    free(all.items);
    return distinct;
}

static void check_parts(struct step_check *step)
{
    struct verification *self = step->verification;
    struct dio_catalog *catalog = self->inventory->catalog;
    step->ranks = ranks_of(&step->manifests);
    dio_parallel_for(catalog->parallel, step->ranks.count, check_part, step);
    item_list faults = {0};
    find_missing_parts(catalog, step->folder, step->vacant, &faults);
    for (size_t i = 0; i < step->manifests.damage.count; i++)
        dio_array_add(&faults, item_damaged_segment(step->folder->path, DIO_MANIFEST,
                                                    step->manifests.damage.items[i]));
    for (size_t i = 0; i < faults.count; i++)
        add_fault(self, faults.items[i]);
    free(faults.items);
    free(step->ranks.items);
    free(step->vacant.items);
}

/* By its manifests, whatever a completion record says. */
static void check_step(struct verification *self, const char *path)
{
    struct dio_catalog *catalog = self->inventory->catalog;
    struct step_check step = {self};
    int error = dio_folder_find(&catalog->folders, path, DIO_FOLDER_READ, &step.folder);
    error = error ? error : dio_manifests_read(catalog, step.folder->fd, false, &step.manifests);
    if (!error) {
        check_parts(&step);
    } else if (!dio_fs_is_gone(error)) {
        dio_fail(error, "cannot read its manifests: %s", dio_strerror(error));
        add_fault(self, item_of_directory(path, ITEM_UNREADABLE));
    }
    dio_manifests_free(&step.manifests);
    dio_folder_release(&step.folder);
}

/* The whole. */

static int check_step_or_file(void *context, size_t index)
{
    struct verification *self = context;
    const struct inventory *inventory = self->inventory;
    if (index < inventory->steps.count) {
        check_step(self, inventory->steps.items[index].path);
        return 0;
    }
    struct item *item = &inventory->items.items[index - inventory->steps.count];
    if (item->state == ITEM_COMMITTED)
        check(self, item, NULL, (struct dio_seals){0});
    return 0;
}

/* Outputs outlive their step, so they do not show that it is there. */
static bool has_anything_within(const struct inventory *inventory, const char *name)
{
    bool has_any = inventory_lookup(inventory, name);
    for (size_t i = 0; i < inventory->steps.count && !has_any; i++)
        has_any = is_within(inventory->steps.items[i].path, name);
    for (size_t i = 0; i < inventory->items.count && !has_any; i++)
        has_any = is_within(inventory->items.items[i].name, name);
    return has_any;
}

static bool is_named(const struct inventory *inventory, const struct item *item)
{
    for (size_t i = 0; i < inventory->selection.count; i++) {
        if (strcmp(item->name, inventory->selection.items[i]) == 0)
            return true;
    }
    return false;
}

/* What is no fault, or none that can be mended, fails only when it is asked for by name. */
static bool fails(const struct inventory *inventory, const struct item *item)
{
    switch (item->state) {
    case ITEM_COMMITTED:
    case ITEM_GONE:
    case ITEM_DONE:
    case ITEM_WAITING:
        return false;
    case ITEM_UNCHECKED:
    case ITEM_CHANGED:
    case ITEM_REMOVED:
    case ITEM_FORGONE:
        return is_named(inventory, item);
    default:
        return true;
    }
}

static uint64_t total_bytes(const struct inventory *inventory)
{
    uint64_t sum_bytes = 0;
    for (size_t i = 0; i < inventory->steps.count; i++)
        sum_bytes += inventory->steps.items[i].size_bytes;
    for (size_t i = 0; i < inventory->items.count; i++) {
        if (inventory->items.items[i].state == ITEM_COMMITTED)
            sum_bytes += inventory->items.items[i].size_bytes;
    }
    return sum_bytes;
}

/* Returns whether any fails. */
static bool print_findings(struct inventory *inventory, item_list step_faults)
{
    for (size_t i = 0; i < step_faults.count; i++)
        inventory_add(inventory, step_faults.items[i]);
    dio_array_sort(&inventory->items, item_compare);
    bool failed = false;
    for (size_t i = 0; i < inventory->items.count; i++) {
        const struct item *item = &inventory->items.items[i];
        if (item->state != ITEM_COMMITTED)
            item_print(item);
        failed |= fails(inventory, item);
    }
    return failed;
}

int verify(struct inventory *inventory)
{
    inventory_take(inventory, true);
    for (size_t i = 0; i < inventory->selection.count; i++) {
        const char *name = inventory->selection.items[i];
        if (!has_anything_within(inventory, name))
            dio_exit_usage("the destination has no file called %s, or under it", name);
    }
    struct verification self = {inventory, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                                .total_bytes = total_bytes(inventory)};
    report(&self);
    dio_parallel_for(inventory->catalog->parallel, inventory->steps.count + inventory->items.count,
                     check_step_or_file, &self);
    bool failed = print_findings(inventory, self.step_faults);
    free(self.step_faults.items);
    report(&self);
    return failed;
}

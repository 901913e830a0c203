#include "inspect/inventory.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "base/options.h"
#include "base/system.h"
#include "core/name.h"
#include "derive/snapshot.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>

char *must_copy(const char *text)
{
    size_t size = strlen(text) + 1;
    return memcpy(dio_must_allocate(size), text, size);
}

void item_fail(struct item *item, enum item_state state)
{
    free(item->reason);
    item->reason = must_copy(dio_error_text());
    item->state = state;
}

int item_open(struct inventory *inventory, struct item *item, struct dio_committed *file)
{
    int error = dio_committed_open(&inventory->catalog, item->name, inventory->began_ns, file);
    free(item->reason);
    *item = (struct item){item->name, .size_bytes = file->status.size_bytes};
    if (!error || error == -EBADMSG) {
        item->version = dio_seal_version(&file->seal);
        item->is_original = file->is_original;
        item->provenance = file->seal.provenance;
    }
    if (error == -EBADMSG)
        item_fail(item, item->size_bytes < item->provenance.commit.size_bytes ? ITEM_TRUNCATED
                                                                              : ITEM_DAMAGED);
    else if (error)
        item_fail(item, error == -ENODATA ? ITEM_UNCHECKED : ITEM_UNREADABLE);
    allow_for_interception(inventory, item);
    return error;
}

static void add_file(struct inventory *inventory, const char *name)
{
    struct item item = {must_copy(name)};
    struct dio_committed file;
    int error = item_open(inventory, &item, &file);
    dio_committed_close(&file);
    if (error == -ENOENT) {
        free(item.name);
        free(item.reason);
    } else {
        dio_array_add(&inventory->items, item);
    }
}

/* A link may lead to a target. What cannot be told counts as a file, whose opening will say why. */
static mode_t mode_of(int root, int directory, const struct dirent *entry)
{
    if (entry->d_type != DT_UNKNOWN && entry->d_type != DT_LNK)
        return DTTOIF((mode_t)entry->d_type);
    struct dio_file_status status;
    return dio_path_status_in(root, directory, entry->d_name, &status) == 0 ? status.mode : S_IFREG;
}

/* `prefix` is empty or ends in a slash. Names are bounded, and so is the depth. */
static void walk(struct inventory *inventory, const char *prefix) /* NOLINT(misc-no-recursion) */
{
    int directory = dio_path_open_parent(inventory->catalog.root, prefix, false);
    struct dirent **entries = NULL;
    int count = directory < 0 ? directory : scandirat(directory, ".", &entries, NULL, NULL);
    int error = directory < 0 ? directory : count < 0 ? -errno : 0;
    if (error && error != -ENOENT) {
        struct item item = {must_copy(prefix[0] ? prefix : ".")};
        dio_fail(error, "cannot list it: %s", dio_strerror(error));
        item_fail(&item, ITEM_UNREADABLE);
        dio_array_add(&inventory->items, item);
    }
    for (int i = 0; i < count; free(entries[i++])) {
        char name[2 * DIO_NAME_MAX_BYTES];
        int length = snprintf(name, sizeof name - 1, "%s%s", prefix, entries[i]->d_name);
        if (!dio_name_is_normal(name))
            continue;
        mode_t mode = mode_of(inventory->catalog.root, directory, entries[i]);
        if (S_ISDIR(mode)) {
            memcpy(name + length, "/", 2);
            walk(inventory, name);
        } else if (S_ISREG(mode)) {
            add_file(inventory, name);
        }
    }
    free(entries);
    dio_close(&directory);
}

static int by_version(const void *a, const void *b)
{
    const struct item *left = a, *right = b;
    return dio_compare(left->version, right->version);
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(((const struct item *)a)->name, ((const struct item *)b)->name);
}

static bool is_vacant(int root, const char *name)
{
    struct dio_file_status status;
    int error = dio_path_status(root, name, &status);
    return error ? error == -ENOENT || error == -ENOTDIR || error == -ELOOP : !S_ISREG(status.mode);
}

/* The last commit of a name is missing unless --keep took it, or it is found under another name. */
static void add_missing(struct inventory *inventory, uint64_t before_unix_ns)
{
    struct dio_catalog *catalog = &inventory->catalog;
    size_t found = inventory->items.count;
    dio_array_sort(&inventory->items, by_version);
    dio_list_each (entry, &catalog->entries, struct dio_catalog_entry, in_catalog) {
        if (entry != dio_catalog_by_name(catalog, entry->name)) /* each name once */
            continue;
        const struct dio_catalog_entry *last = dio_catalog_last_published(catalog, entry->name);
        if (!last || last->expired || last->seal.provenance.unix_time_ns > before_unix_ns)
            continue;
        struct item item = {.state = ITEM_MISSING,
                            .size_bytes = last->seal.provenance.commit.size_bytes,
                            .version = dio_seal_version(&last->seal),
                            .provenance = last->seal.provenance};
        if ((found && bsearch(&item, inventory->items.items, found, sizeof item, by_version)) ||
            !is_vacant(catalog->root, last->name))
            continue;
        item.name = must_copy(last->name);
        item.reason = must_copy("it was committed, and is no longer there");
        allow_for_interception(inventory, &item);
        dio_array_add(&inventory->items, item);
    }
}

static void read_log(struct inventory *inventory, const char *path)
{
    int error = dio_catalog_refresh(&inventory->catalog);
    if (error)
        dio_exit_usage("cannot read the commit log in %s: %s", path, dio_strerror(error));
}

void inventory_take(struct inventory *inventory, const char *path)
{
    *inventory = (struct inventory){.began_ns = dio_now_ns()};
    dio_catalog_open(&inventory->catalog, path);
    read_log(inventory, path);
    inventory->intercepted_since_unix_ns = first_interception_unix_ns(inventory->catalog.root);
    uint64_t last_commit_ns = 0; /* what is committed during the walk may escape it */
    dio_list_each (entry, &inventory->catalog.entries, struct dio_catalog_entry, in_catalog)
        last_commit_ns = dio_max(last_commit_ns, entry->seal.provenance.unix_time_ns);
    walk(inventory, "");
    read_log(inventory, path); /* for what --keep has removed meanwhile */
    add_missing(inventory, last_commit_ns);
    add_outputs(inventory);
    dio_array_sort(&inventory->items, by_name);
    add_doubts(inventory);
    dio_array_sort(&inventory->items, by_name);
}

void inventory_free(struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->items.count; i++) {
        free(inventory->items.items[i].name);
        free(inventory->items.items[i].reason);
    }
    free(inventory->items.items);
    dio_catalog_close(&inventory->catalog);
}

void item_print(const struct item *item)
{
    static const char *const states[] = {
        "committed", "unchecked", "truncated", "damaged", "missing", "unreadable", "doubtful",
        "changed",   "removed",   "done",      "pending", "pending", "failed",     "failed"};
    struct dio_json json = dio_json_start(stdout, 0);
    dio_json_text(&json, "kind", item->step_length ? "output" : "file");
    dio_json_text(&json, "name", item->name);
    dio_json_text(&json, "state", states[item->state]);
    dio_json_integer(&json, "size_bytes", item->size_bytes);
    dio_json_integer(&json, "unix_time_s", item->provenance.unix_time_ns / DIO_SECOND_NS);
    dio_json_text(&json, "reason", item->reason ? item->reason : "");
    dio_json_finish(&json);
}

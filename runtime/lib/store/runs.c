#include "store/runs.h"

#include "base/checksum.h"
#include "core/name.h"
#include "store/hidden_names.h"

#include <inttypes.h>
#include <stdio.h>

#define RUNS DIO_RESERVED_PREFIX "-runs/"

enum {
    ENTRIES_KEPT = 16
};

typedef DIO_ARRAY(struct dio_run) run_list;

struct entry_name {
    char text[80];
};

static struct entry_name name_of(struct dio_run entry)
{
    struct entry_name name;
    snprintf(name.text, sizeof name.text, "%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64 ".run",
             entry.order, entry.run, entry.leader, entry.lowest_step);
    return name;
}

static int find_folder(struct dio_catalog *catalog, const char *series, enum dio_folder_use use,
                       struct dio_folder **folder)
{
    char path[DIO_NAME_MAX_BYTES + 32];
    snprintf(path, sizeof path, "%s/" RUNS, series);
    return dio_folder_find(&catalog->folders, path, use, folder);
}

static int take_entry(void *list, const char *name)
{
    uint64_t fields[4];
    if (!dio_parse_hex_fields(name, "", fields, DIO_COUNT(fields)))
        return 0;
    struct dio_run entry = {fields[0], fields[1], fields[2], fields[3]};
    if (strcmp(name, name_of(entry).text) == 0)
        dio_array_add((run_list *)list, entry);
    return 0;
}

/* Two runs share an order only through a copy or a lapsed lease. All must agree which is last. */
static int by_order(const void *a, const void *b)
{
    const struct dio_run *left = a, *right = b;
    int order = dio_compare(left->order, right->order);
    return order ? order : dio_compare(left->run, right->run);
}

int dio_runs_read(struct dio_catalog *catalog, const char *series, struct dio_runs *runs)
{
    run_list list = {0};
    struct dio_folder *folder;
    int error = find_folder(catalog, series, DIO_FOLDER_READ, &folder);
    error = error ? error : dio_fs_list(folder->fd, "", take_entry, &list);
    dio_folder_release(&folder);
    dio_array_sort(&list, by_order);
    *runs = (struct dio_runs){list.items, list.count};
    return error == -ENOENT || error == -ENOTDIR ? 0 : error;
}

/* Entries go by whole orders, the lowest first, and one that the new entry only widens. */
static bool is_obsolete(struct dio_runs runs, const struct dio_run *old, struct dio_run entry)
{
    if (old->order == entry.order)
        return old->run == entry.run && old->leader == entry.leader &&
               old->lowest_step > entry.lowest_step;
    return runs.count > ENTRIES_KEPT && old->order < runs.items[runs.count - ENTRIES_KEPT].order;
}

int dio_runs_add(struct dio_catalog *catalog, const char *series, struct dio_runs runs,
                 struct dio_run entry)
{
    struct dio_folder *folder;
    int error = find_folder(catalog, series, DIO_FOLDER_WRITE, &folder);
    int fd = error ? error : dio_fs_open(folder->fd, name_of(entry).text, O_WRONLY | O_CREAT, 0666);
    error = fd < 0 ? fd : dio_folder_sync(folder);
    dio_fs_close(&fd);
    for (size_t i = 0; i < runs.count && !error; i++) {
        if (is_obsolete(runs, &runs.items[i], entry))
            dio_fs_unlink(folder->fd, name_of(runs.items[i]).text);
    }
    dio_folder_release(&folder);
    return error;
}

void dio_runs_remove(struct dio_catalog *catalog, const char *series, struct dio_run entry)
{
    struct dio_folder *folder;
    if (find_folder(catalog, series, DIO_FOLDER_READ, &folder) == 0)
        dio_fs_unlink(folder->fd, name_of(entry).text);
    dio_folder_release(&folder);
}

bool dio_runs_has(struct dio_catalog *catalog, const char *series, struct dio_run entry)
{
    char path[DIO_NAME_MAX_BYTES + 32 + sizeof(struct entry_name)];
    snprintf(path, sizeof path, "%s/" RUNS "%s", series, name_of(entry).text);
    return dio_path_exists(catalog->root, path);
}

int dio_runs_note_copy(struct dio_catalog *catalog, const char *series, struct dio_writer writer,
                       uint64_t step)
{
    struct dio_runs runs;
    int error = dio_runs_read(catalog, series, &runs);
    bool is_known = writer.run_order == 0;
    for (size_t i = 0; i < runs.count; i++)
        is_known |= runs.items[i].order == writer.run_order && runs.items[i].lowest_step <= step;
    if (!error && !is_known)
        error = dio_runs_add(catalog, series, runs,
                             (struct dio_run){writer.run_order, writer.run, .lowest_step = step});
    free(runs.items);
    return error;
}

uint64_t dio_series_key(const char *series)
{
    return dio_checksum(series, strlen(series));
}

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

struct listing {
    DIO_ARRAY(struct dio_run) runs;
    DIO_ARRAY(struct dio_mark) marks;
};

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

static struct entry_name name_of_mark(struct dio_mark mark)
{
    struct entry_name name;
    snprintf(name.text, sizeof name.text, "%" PRIx64 "-%" PRIx64 ".%s", mark.order, mark.steps_end,
             mark.kind == DIO_MARK_ENDED ? "ended" : "pruned");
    return name;
}

static int find_folder(struct dio_catalog *catalog, const char *series, enum dio_folder_use use,
                       struct dio_folder **folder)
{
    char path[DIO_NAME_MAX_BYTES + 32];
    snprintf(path, sizeof path, "%s/" RUNS, series);
    return dio_folder_find(&catalog->folders, path, use, folder);
}

static int take_entry(void *context, const char *name)
{
    struct listing *listing = context;
    uint64_t fields[4];
    if (dio_parse_hex_fields(name, "", fields, 4)) {
        struct dio_run entry = {fields[0], fields[1], fields[2], fields[3]};
        if (strcmp(name, name_of(entry).text) == 0)
            dio_array_add(&listing->runs, entry);
    }
    if (dio_parse_hex_fields(name, "", fields, 2)) {
        struct dio_mark mark = {strstr(name, ".ended") ? DIO_MARK_ENDED : DIO_MARK_PRUNED,
                                fields[0], fields[1]};
        if (strcmp(name, name_of_mark(mark).text) == 0)
            dio_array_add(&listing->marks, mark);
    }
    return 0;
}

/* Two runs share an order only through a copy or a lapsed lease. All must agree which is last. */
static int by_order(const void *a, const void *b)
{
    const struct dio_run *left = a, *right = b;
    int order = dio_compare(left->order, right->order);
    return order ? order : dio_compare(left->run, right->run);
}

int dio_runs_read_with_marks(struct dio_catalog *catalog, const char *series, struct dio_runs *runs,
                             struct dio_marks *marks)
{
    struct listing listing = {0};
    struct dio_folder *folder;
    int error = find_folder(catalog, series, DIO_FOLDER_READ, &folder);
    error = error ? error : dio_fs_list(folder->fd, "", take_entry, &listing);
    dio_folder_release(&folder);
    dio_array_sort(&listing.runs, by_order);
    *runs = (struct dio_runs){listing.runs.items, listing.runs.count};
    *marks = (struct dio_marks){listing.marks.items, listing.marks.count};
    return error == -ENOENT || error == -ENOTDIR ? 0 : error;
}

int dio_runs_read(struct dio_catalog *catalog, const char *series, struct dio_runs *runs)
{
    struct dio_marks marks;
    int error = dio_runs_read_with_marks(catalog, series, runs, &marks);
    free(marks.items);
    return error;
}

static int create(struct dio_folder *folder, struct entry_name name, bool is_durable)
{
    int fd = dio_fs_open(folder->fd, name.text, O_WRONLY | O_CREAT, 0666);
    int error = fd < 0 ? fd : is_durable ? dio_folder_sync(folder) : 0;
    dio_fs_close(&fd);
    return error;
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
    error = error ? error : create(folder, name_of(entry), true);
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

/* Marks. */

static bool is_outdated(const struct dio_mark *old, struct dio_mark mark)
{
    if (old->kind != mark.kind)
        return false;
    if (old->order == mark.order)
        return old->steps_end < mark.steps_end;
    return old->order + (mark.kind == DIO_MARK_PRUNED ? ENTRIES_KEPT : 0) < mark.order;
}

int dio_runs_mark(struct dio_catalog *catalog, const char *series, struct dio_mark mark)
{
    struct listing listing = {0};
    struct dio_folder *folder;
    int error = find_folder(catalog, series, DIO_FOLDER_WRITE, &folder);
    error = error ? error : create(folder, name_of_mark(mark), mark.kind == DIO_MARK_ENDED);
    error = error ? error : dio_fs_list(folder->fd, "", take_entry, &listing);
    for (size_t i = 0; i < listing.marks.count; i++) {
        if (is_outdated(&listing.marks.items[i], mark))
            dio_fs_unlink(folder->fd, name_of_mark(listing.marks.items[i]).text);
    }
    dio_folder_release(&folder);
    free(listing.runs.items);
    free(listing.marks.items);
    return error;
}

int dio_runs_end(struct dio_catalog *catalog, const char *series, uint64_t leader,
                 uint64_t steps_end)
{
    struct dio_runs runs;
    int error = dio_runs_read(catalog, series, &runs);
    struct dio_mark end = {DIO_MARK_ENDED, 0, steps_end};
    for (size_t i = 0; i < runs.count; i++)
        end.order = runs.items[i].leader == leader ? runs.items[i].order : end.order;
    free(runs.items);
    return error || !end.order ? error : dio_runs_mark(catalog, series, end);
}

/* Nobody here writes the rest of a copied run, so it ends with whatever has been copied. */
int dio_runs_note_copy(struct dio_catalog *catalog, const char *series, struct dio_writer writer,
                       uint64_t step)
{
    struct dio_runs runs;
    int error = dio_runs_read(catalog, series, &runs);
    bool is_known = writer.run_order == 0;
    for (size_t i = 0; i < runs.count; i++)
        is_known |= runs.items[i].order == writer.run_order && runs.items[i].lowest_step <= step;
    if (!error && !is_known)
        error = dio_runs_mark(catalog, series, (struct dio_mark){DIO_MARK_ENDED, writer.run_order});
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

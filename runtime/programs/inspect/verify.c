#include "inspect/inventory.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/options.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#define REPORT_INTERVAL_NS (100 * DIO_MILLISECOND_NS)

struct progress {
    uint64_t files, done_bytes, total_bytes;
    uint64_t reported_ns;
};

static void report(struct progress *progress)
{
    struct dio_json json = dio_json_start(stdout, 0);
    dio_json_text(&json, "kind", "progress");
    dio_json_integer(&json, "intact_files", progress->files);
    dio_json_integer(&json, "done_bytes", progress->done_bytes);
    dio_json_integer(&json, "total_bytes", progress->total_bytes);
    dio_json_finish(&json);
    fflush(stdout);
    progress->reported_ns = dio_now_ns();
}

static int read_through(const struct dio_catalog *catalog, struct dio_committed *file,
                        struct progress *progress)
{
    /* It is the disk that is in question, not what the kernel remembers of it. */
    posix_fadvise(file->fd, 0, 0, POSIX_FADV_DONTNEED);
    uint64_t size_bytes = file->status.size_bytes, chunk_bytes = file->seal.chunk_bytes, checksum;
    void *chunk = dio_must_allocate(dio_min(chunk_bytes, size_bytes) + 1);
    int error = 0;
    for (uint64_t offset = 0; offset < size_bytes && !error; offset += chunk_bytes) {
        uint64_t length = dio_min(chunk_bytes, size_bytes - offset);
        error = dio_committed_read(catalog, file, chunk, length, offset, &checksum);
        progress->done_bytes += length;
        if (dio_now_ns() > progress->reported_ns + REPORT_INTERVAL_NS)
            report(progress);
    }
    free(chunk);
    return error;
}

/* Daemons may be at work: a file may have been replaced, or have expired, since it was listed. */
static int check(struct inventory *inventory, struct item *item, struct progress *progress)
{
    uint64_t done_bytes = progress->done_bytes + item->size_bytes;
    struct dio_committed file;
    int error = item_open(inventory, item, &file);
    if (!error) {
        error = read_through(&inventory->catalog, &file, progress);
        if (error)
            item_fail(item, error == -EBADMSG ? ITEM_DAMAGED : ITEM_UNREADABLE);
        allow_for_interception(inventory, item);
    }
    dio_committed_close(&file);
    progress->done_bytes = done_bytes;
    progress->files += !error;
    return error == -ENOENT ? 0 : error;
}

/* Whether `selection` is its name, up to a slash, the end, or the byte `also_at`. */
static bool is_within(const struct item *item, const char *selection, size_t also_at)
{
    const char *name = item->name;
    size_t length = strlen(selection);
    return strncmp(name, selection, length) == 0 &&
           (!name[length] || name[length] == '/' || length == also_at);
}

struct choice {
    struct item *item;
    bool by_own_name;
};

/* Returns how many were chosen. `choices` has room for every item. */
static size_t choose(struct inventory *inventory, char *const *names, size_t name_count,
                     struct choice *choices)
{
    bool *used = dio_must_allocate(name_count + 1);
    size_t count = 0;
    for (size_t i = 0; i < inventory->items.count; i++) {
        struct choice choice = {&inventory->items.items[i]};
        bool chosen = name_count == 0;
        for (size_t n = 0; n < name_count; n++) {
            chosen |= is_within(choice.item, names[n], choice.item->step_length);
            used[n] |= is_within(choice.item, names[n], 0); /* outputs outlive their step */
            choice.by_own_name |= strcmp(choice.item->name, names[n]) == 0;
        }
        if (chosen)
            choices[count++] = choice;
    }
    for (size_t n = 0; n < name_count; n++) {
        if (!used[n])
            dio_exit_usage("the destination has no file called %s, or under it", names[n]);
    }
    free(used);
    return count;
}

/* What is no fault, or none that can be mended, fails only when it is asked for by name. */
static bool fails(struct choice choice)
{
    switch (choice.item->state) {
    case ITEM_DONE:
    case ITEM_WAITING:
        return false;
    case ITEM_UNCHECKED:
    case ITEM_CHANGED:
    case ITEM_REMOVED:
    case ITEM_FORGONE:
        return choice.by_own_name;
    default:
        return true;
    }
}

int verify(struct inventory *inventory, char *const *names, size_t name_count)
{
    struct choice *choices = dio_must_allocate((inventory->items.count + 1) * sizeof *choices);
    size_t count = choose(inventory, names, name_count, choices);
    struct progress progress = {0};
    for (size_t i = 0; i < count; i++) {
        if (choices[i].item->state == ITEM_COMMITTED)
            progress.total_bytes += choices[i].item->size_bytes;
    }
    report(&progress);
    bool failed = false;
    for (size_t i = 0; i < count; i++) {
        struct item *item = choices[i].item;
        if (item->state == ITEM_COMMITTED && check(inventory, item, &progress) == 0)
            continue;
        item_print(item);
        failed |= fails(choices[i]);
    }
    report(&progress);
    free(choices);
    return failed;
}

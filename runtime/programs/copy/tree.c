#include "copy/tree.h"

#include "base/clock.h"
#include "base/error.h"
#include "copy/source.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

void tree_open(struct tree *tree, struct dio_client *client, struct progress *progress)
{
    *tree = (struct tree){client, progress};
    dio_list_init(&tree->waiting);
    dio_list_init(&tree->asking);
}

void tree_close(struct tree *tree)
{
    free(tree->ancestors.items);
    free(tree->directories.items);
}

const struct tree_entry *tree_parent(const struct tree *tree, const struct found_file *found)
{
    return found->depth > 0 ? tree->ancestors.items[found->depth - 1] : NULL;
}

static struct tree_entry *add_entry(struct tree *tree, const struct found_file *found,
                                    enum dio_fetch_kind kind, const char *text)
{
    size_t path_bytes = strlen(found->path) + 1, text_bytes = strlen(text) + 1;
    struct tree_entry *entry = dio_must_allocate(sizeof *entry + path_bytes + text_bytes);
    memcpy(entry->texts, found->path, path_bytes);
    entry->parent = tree_parent(tree, found);
    entry->serial = tree->entries_added++;
    entry->request = (struct dio_read){kind, memcpy(entry->texts + path_bytes, text, text_bytes),
                                       .metadata = metadata_of(found->path, found->status)};
    dio_list_init(&entry->in_step);
    dio_list_move_to_end(&tree->waiting, &entry->in_step);
    tree->count++;
    return entry;
}

/* The receiver's own directory is not the copy's to change. */
static void add_directory(struct tree *tree, const struct found_file *found)
{
    struct tree_entry *entry =
        found->name[0] ? add_entry(tree, found, DIO_FETCH_MAKE_DIRECTORY, found->name) : NULL;
    tree->ancestors.count = found->depth;
    dio_array_add(&tree->ancestors, entry); // NOLINT(bugprone-sizeof-expression)
}

static void add_link(struct tree *tree, const struct found_file *found)
{
    char contents[PATH_MAX], text[DIO_NAME_MAX_BYTES + 1];
    ssize_t length = readlink(found->path, contents, sizeof contents);
    if (length < 0)
        progress_fail(tree->progress, found->path, dio_strerror(-errno));
    else if (snprintf(text, sizeof text, "%s" DIO_LINK_SEPARATOR "%.*s", found->name, (int)length,
                      contents) >= (int)sizeof text)
        progress_fail(tree->progress, found->path,
                      "its name and what it leads to are too long together");
    else
        add_entry(tree, found, DIO_FETCH_MAKE_LINK, text);
}

void tree_add(struct tree *tree, const struct found_file *found)
{
    if (S_ISDIR(found->status->st_mode))
        add_directory(tree, found);
    else
        add_link(tree, found);
}

static void ask(struct tree *tree, struct tree_entry *entry)
{
    dio_client_start_read(tree->client, &entry->request, dio_now_ns());
    dio_list_move_to_end(&tree->asking, &entry->in_step);
}

/* `reason` is NULL after a success. Until the end, what a directory holds may still refer to it. */
static void conclude(struct tree *tree, struct tree_entry *entry, const char *reason)
{
    if (reason && !tree->timed_out)
        progress_fail(tree->progress, entry->texts, reason);
    entry->state = reason ? ENTRY_FAILED : ENTRY_MADE;
    free(entry->request.reason);
    tree->count--;
    dio_list_remove(&entry->in_step);
    if (entry->request.kind == DIO_FETCH_MAKE_DIRECTORY)
        dio_array_add(&tree->directories, entry); // NOLINT(bugprone-sizeof-expression)
    else
        free(entry);
}

void tree_advance(struct tree *tree)
{
    dio_list_each (entry, &tree->asking, struct tree_entry, in_step) {
        if (entry->request.stage != DIO_READ_FINISHED)
            continue;
        struct dio_outcome outcome = dio_read_outcome(&entry->request);
        tree->timed_out |= outcome.timed_out;
        conclude(tree, entry, outcome.error ? outcome.reason : NULL);
    }
    dio_list_each (entry, &tree->waiting, struct tree_entry, in_step) {
        if (!entry->parent || entry->parent->state == ENTRY_MADE)
            ask(tree, entry);
        else if (entry->parent->state == ENTRY_FAILED)
            conclude(tree, entry, "its directory could not be made");
    }
}

static size_t depth_of(const struct tree_entry *entry)
{
    size_t depth = 0;
    for (const char *letter = entry->request.name; *letter; letter++)
        depth += *letter == '/';
    return depth;
}

static int by_depth_and_name(const void *a, const void *b)
{
    const struct tree_entry *left = *(struct tree_entry *const *)a;
    const struct tree_entry *right = *(struct tree_entry *const *)b;
    int order = dio_compare(depth_of(left), depth_of(right));
    order = order ? order : strcmp(left->request.name, right->request.name);
    return order ? order : dio_compare(left->serial, right->serial);
}

static struct tree_entry *last_directory(const struct tree *tree)
{
    size_t count = tree->directories.count;
    return count > 0 ? tree->directories.items[count - 1] : NULL;
}

/* Of directories that were merged, the last one met has its way, as with cp. */
static void finish_last(struct tree *tree)
{
    struct tree_entry *entry = tree->directories.items[--tree->directories.count], *merged;
    while ((merged = last_directory(tree)) &&
           strcmp(merged->request.name, entry->request.name) == 0) {
        tree->directories.count--;
        free(merged);
    }
    if (entry->state == ENTRY_FAILED) {
        free(entry);
        return;
    }
    entry->request = (struct dio_read){DIO_FETCH_SET_METADATA, entry->request.name,
                                       .metadata = entry->request.metadata};
    tree->count++;
    ask(tree, entry);
}

/* One depth at a time, from the deepest. A directory's mode may shut the receiver out of those
 * within it, and on Lustre making their changes durable moves its times. */
void tree_finish(struct tree *tree, size_t count_max)
{
    if (tree->count > 0)
        return;
    if (!tree->is_finishing)
        dio_array_sort(&tree->directories, by_depth_and_name); // NOLINT(bugprone-sizeof-expression)
    tree->is_finishing = true;
    size_t depth = 0;
    for (struct tree_entry *next; tree->count < count_max && (next = last_directory(tree));) {
        if (tree->count > 0 && depth_of(next) != depth)
            break;
        depth = depth_of(next);
        finish_last(tree);
    }
}

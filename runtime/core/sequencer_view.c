/* What the pending changes make of each file and name. */
#include "core/sequencer_private.h"

#include <stdlib.h>

struct cached_file *dio_cached_file_find(struct dio_sequencer *sequencer, struct dio_key key)
{
    struct dio_table_entry *entry = dio_table_find(&sequencer->files_by_key, dio_table_key(key));
    return entry ? DIO_CONTAINER(entry, struct cached_file, by_key) : NULL;
}

struct cached_file *dio_cached_file_hold(struct dio_sequencer *sequencer, struct dio_key key)
{
    struct cached_file *file = dio_cached_file_find(sequencer, key);
    if (!file && dio_is_key(key) && (file = calloc(1, sizeof *file))) {
        dio_table_insert(&sequencer->files_by_key, &file->by_key, dio_table_key(key));
        dio_list_init(&file->in_sequencer);
        dio_list_move_to_end(&sequencer->files, &file->in_sequencer);
    }
    if (file)
        file->users++;
    return file;
}

void dio_cached_file_let_go(struct dio_sequencer *sequencer, struct cached_file *file)
{
    if (!file || --file->users > 0 || file->is_damaged)
        return;
    dio_table_remove(&sequencer->files_by_key, &file->by_key);
    dio_list_remove(&file->in_sequencer);
    free(file);
}

struct cached_name *dio_cached_name_find(struct dio_sequencer *sequencer, struct dio_key key)
{
    struct dio_table_entry *entry = dio_table_find(&sequencer->names_by_key, dio_table_key(key));
    return entry ? DIO_CONTAINER(entry, struct cached_name, by_key) : NULL;
}

struct cached_name *dio_cached_name_hold(struct dio_sequencer *sequencer, struct dio_key key)
{
    struct cached_name *name = dio_cached_name_find(sequencer, key);
    if (!name && dio_is_key(key) && (name = calloc(1, sizeof *name))) {
        dio_table_insert(&sequencer->names_by_key, &name->by_key, dio_table_key(key));
        dio_list_init(&name->rivals);
    }
    if (name)
        name->users++;
    return name;
}

void dio_cached_name_let_go(struct dio_sequencer *sequencer, struct cached_name *name)
{
    if (!name || --name->users > 0)
        return;
    dio_table_remove(&sequencer->names_by_key, &name->by_key);
    free(name);
}

struct dio_key dio_directory_of(struct dio_key name)
{
    return (struct dio_key){name.high, 0};
}

/* With no change to its contents pending, programs may change the real file directly. */
void dio_cached_file_forget_size(struct cached_file *file)
{
    if (file->ranges.root || file->measurers > 0)
        return;
    file->size_bytes = 0;
    file->knows_size = false;
}

/* Only pending changes count, for a direct truncation may have undone those that have landed. */
static uint64_t pending_size_bytes(const struct cached_file *file)
{
    return file->ranges.root ? dio_min(file->size_bytes, file->ranges.root->subtree_end) : 0;
}

struct dio_file_view dio_cached_file_view(const struct cached_file *file,
                                          const struct dio_sequencer_node *node)
{
    if (!file)
        return (struct dio_file_view){0};
    bool is_modified = file->ranges.root != NULL;
    return (struct dio_file_view){.size_bytes = pending_size_bytes(file),
                                  .modified_ns = is_modified ? file->modified_ns : 0,
                                  .grows_since = is_modified ? file->grows_since : 0,
                                  .is_truncated = file->truncations > 0,
                                  .is_removed = file->removal != NULL,
                                  .is_elsewhere = is_modified && file->only_node != node,
                                  .is_damaged = file->is_damaged};
}

/* Nothing may extend a file ahead of an append, which goes to the end wherever that is. */
static void add_to_contents(struct change *change)
{
    struct cached_file *file = change->file;
    uint64_t end = change->offset + change->size_bytes;
    bool truncates = change->kind == DIO_TRUNCATE;
    file->size_bytes = truncates ? end : dio_max(file->size_bytes, end);
    file->knows_size |= truncates;
    file->truncations += truncates;
    file->modified_ns = dio_max(file->modified_ns, change->time_ns);
    if (!file->ranges.root || truncates)
        file->grows_since = change->range.serial;
    if (!file->ranges.root || file->only_node != change->caller->node)
        file->only_node = file->ranges.root ? NULL : change->caller->node;
    change->range.start = change->offset;
    change->range.end = change->kind == DIO_WRITE ? end : UINT64_MAX;
    dio_interval_insert(&file->ranges, &change->range);
}

void dio_view_add(struct change *change)
{
    if (dio_changes_contents(change->kind))
        add_to_contents(change);
    if (change->directory)
        change->directory->last_serial = change->range.serial;
    if (change->file)
        change->file->last_serial = change->range.serial;
    if (change->file && !change->is_bulk)
        change->file->last_point_serial = change->range.serial;
    if (change->removed)
        change->removed->removal = change;
    if (change->kind == DIO_CREATE) /* in the inode of one whose removal is yet to be reported */
        change->file->removal = NULL;
    if (change->name)
        change->name->last_change = change;
    if (change->new_name)
        change->new_name->last_change = change;
}

static void remove_from_name(struct cached_name *name, const struct change *change)
{
    if (name && name->last_change == change)
        name->last_change = NULL;
}

void dio_view_remove(struct change *change, bool has_landed)
{
    if (dio_changes_contents(change->kind)) {
        dio_interval_remove(&change->file->ranges, &change->range);
        change->file->truncations -= change->kind == DIO_TRUNCATE;
        dio_cached_file_forget_size(change->file);
    }
    if (change->file && !has_landed)
        change->file->is_damaged = true;
    if (change->removed && change->removed->removal == change)
        change->removed->removal = NULL;
    remove_from_name(change->name, change);
    remove_from_name(change->new_name, change);
}

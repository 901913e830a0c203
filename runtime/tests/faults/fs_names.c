/* store/fs.h on the simulated disk: names. */
#include "disk.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int find_vacant(int directory, const char *path, struct entry **entry)
{
    struct found found;
    int error = mount_find(directory, path, FIND_CHANGE | FIND_TO_MAKE, &found);
    *entry = found.entry;
    return error == -EINVAL || (!error && found.inode) ? -EEXIST : error;
}

/* The node must believe that the name exists, and then the server goes by the name alone. */
static int find_taken(int directory, const char *path, struct entry **entry)
{
    struct found found;
    int error = mount_find(directory, path, FIND_CHANGE, &found);
    *entry = found.entry;
    if (error || found.entry->inode)
        return error;
    mount_learn(found.entry);
    return -ENOENT;
}

static void change(struct entry *entry, struct inode *inode, bool continues)
{
    struct inode *before = entry->inode;
    entry_set(entry, inode, continues);
    mount_learn(entry);
    if (before)
        mount_refresh(before);
}

int dio_fs_make_directory(int directory, const char *path, mode_t mode)
{
    call_begin(NAMING_CALL);
    struct entry *entry;
    int error = find_vacant(directory, path, &entry);
    if (!error)
        change(entry, inode_create(S_IFDIR | (mode & 0755)), false);
    return call_end(error, "mkdir", directory, path);
}

int dio_fs_make_symlink(const char *contents, int directory, const char *path)
{
    call_begin(NAMING_CALL);
    struct entry *entry;
    int error = find_vacant(directory, path, &entry);
    if (!error) {
        struct inode *link = inode_create(S_IFLNK | 0777);
        image_write(&link->cached, contents, strlen(contents), 0);
        change(entry, link, false);
    }
    return call_end(error, "symlink", directory, path);
}

int dio_fs_read_symlink(int directory, const char *path, char contents[PATH_MAX])
{
    call_begin(PLAIN_CALL);
    struct found found;
    int error = mount_find(directory, path, 0, &found);
    if (!error && !S_ISLNK(found.inode->status.mode))
        error = -EINVAL;
    snprintf(contents, PATH_MAX, "%s", error ? "" : (const char *)found.inode->cached.bytes);
    return call_end(error, "readlink", directory, path);
}

/* The store's own names begin with a dot, or are long numbers in a directory whose name does. */
static bool is_hidden(const char *path)
{
    const char *slash = strrchr(path, '/'), *entry = slash ? slash + 1 : path;
    return entry[0] == '.' || strlen(entry) > 8;
}

int dio_fs_link(int from, const char *old_path, int to, const char *new_path)
{
    call_begin(NAMING_CALL);
    struct found source;
    struct entry *entry;
    int error = mount_find(from, old_path, FIND_USE, &source);
    error = error ? error : find_vacant(to, new_path, &entry);
    if (!error && S_ISDIR(source.inode->status.mode))
        error = -EPERM;
    if (!error) {
        flush(source.inode, this_process->node);
        change(entry, source.inode, false);
    }
    trace(this_process->name, "link %s", old_path);
    if (!error && !is_hidden(new_path))
        checker_inspect_disk();
    return call_end(error, "  as", to, new_path);
}

/* NFS keeps a file that is open on this node under another name, until it is closed. */
static void spare_if_open(const struct entry *entry)
{
    struct inode *inode = entry->inode;
    if (!is_nfs() || !inode || !S_ISREG(inode->status.mode) || inode->silly_name ||
        entry->seen[this_process->node->index].inode != inode ||
        !is_open_on(inode, this_process->node))
        return;
    char name[32];
    int length = snprintf(name, sizeof name, ".nfs%016" PRIx64, random_u64());
    inode->silly_name = entry_of(entry->directory, name, (size_t)length);
    change(inode->silly_name, inode, false);
    disk_tally.silly_renames++;
}

static bool is_busy(const struct entry *entry)
{
    return entry->inode->silly_name == entry && is_open_on(entry->inode, this_process->node);
}

static bool has_entries(const struct inode *directory)
{
    const struct entry *entry = directory->entries;
    while (entry && !entry->inode)
        entry = entry->next;
    return entry != NULL;
}

static int check_removable(const struct entry *entry, bool as_directory)
{
    if (S_ISDIR(entry->inode->status.mode) != as_directory)
        return as_directory ? -ENOTDIR : -EISDIR;
    return has_entries(entry->inode) ? -ENOTEMPTY : is_busy(entry) ? -EBUSY : 0;
}

static int remove_name(int directory, const char *path, bool as_directory)
{
    struct entry *entry;
    int error = find_taken(directory, path, &entry);
    error = error ? error : check_removable(entry, as_directory);
    if (error)
        return error;
    spare_if_open(entry);
    change(entry, NULL, false);
    return 0;
}

int dio_fs_unlink(int directory, const char *path)
{
    call_begin(is_hidden(path) ? NAMING_CALL : PUBLISHING_CALL);
    int error = remove_name(directory, path, false);
    trace(this_process->name, "unlink %s", path);
    if (!error && !is_hidden(path))
        checker_inspect_disk();
    return call_end(error, "  in", directory, "");
}

int dio_fs_remove_directory(int directory, const char *path)
{
    call_begin(NAMING_CALL);
    return call_end(remove_name(directory, path, true), "rmdir", directory, path);
}

static int move(struct entry *source, struct entry *target)
{
    struct inode *inode = source->inode;
    if (target->inode == inode)
        return 0;
    int error = target->inode ? check_removable(target, S_ISDIR(inode->status.mode)) : 0;
    if (error || is_busy(source))
        return error ? error : -EBUSY;
    spare_if_open(target);
    change(target, inode, false);
    change(source, NULL, true);
    return 0;
}

int dio_fs_rename(int from, const char *old_path, int to, const char *new_path)
{
    bool is_visible = !is_hidden(old_path) || !is_hidden(new_path);
    call_begin(is_visible ? PUBLISHING_CALL : NAMING_CALL);
    struct entry *source;
    struct found target;
    int error = find_taken(from, old_path, &source);
    error = error ? error : mount_find(to, new_path, FIND_CHANGE | FIND_TO_MAKE, &target);
    error = error ? error : move(source, target.entry);
    trace(this_process->name, "rename %s", old_path);
    if (!error && is_visible)
        checker_inspect_disk();
    return call_end(error, "  to", to, new_path);
}

/* The daemons are given a path without symbolic links. */
int dio_fs_resolve(const char *path, char absolute[PATH_MAX])
{
    call_begin(PLAIN_CALL);
    struct found found;
    snprintf(absolute, PATH_MAX, "%s", path);
    return call_end(mount_find(AT_FDCWD, path, FIND_FOLLOW, &found), "realpath", AT_FDCWD, path);
}

/* One getdents takes in a directory as small as these. The list ends with NULL. */
static const char **read_names(const struct inode *directory)
{
    size_t count = 0;
    for (const struct entry *entry = directory->entries; entry; entry = entry->next)
        count += entry->inode != NULL;
    const char **names = calloc(count + 1, sizeof *names), **next = names;
    for (const struct entry *entry = directory->entries; entry; entry = entry->next) {
        if (entry->inode)
            *next++ = entry->name;
    }
    return names;
}

int dio_fs_list(int directory, const char *path, int (*visit)(void *context, const char *entry),
                void *context)
{
    call_begin(PLAIN_CALL);
    struct found found;
    int error = mount_find(directory, path, FIND_USE, &found);
    if (!error && !S_ISDIR(found.inode->status.mode))
        error = -ENOTDIR;
    if (error)
        return call_end(error, "list", directory, path);
    mount_refresh(found.inode);
    const char **names = read_names(found.inode);
    call_end(0, "list", directory, path);
    for (const char **name = names; *name && !error; name++)
        error = visit(context, *name);
    free(names);
    return error;
}

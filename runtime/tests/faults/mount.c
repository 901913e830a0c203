/*
 * A node's view of the file system. On NFS it follows Linux's client (fs/nfs/dir.c and inode.c):
 * attributes are believed for a while, and a name, present or absent, for as long as its
 * directory's attributes show no change. A path that leads to a stale file is looked up again.
 */
#include "disk.h"

#include <string.h>

enum {
    REVALIDATE = 16, /* beside FIND_* */
    SYMLINKS_MAX = 40,
};

bool is_nfs(void)
{
    return disk.habits.kind == DIO_FS_NFS;
}

static int this_node(void)
{
    return this_process->node->index;
}

/* Attributes. */

bool mount_is_stale(const struct inode *inode)
{
    return is_nfs() && inode->status.links == 0;
}

static struct dio_file_status true_status(const struct inode *inode)
{
    struct dio_file_status status = inode->status;
    status.size_bytes = is_nfs() && S_ISREG(status.mode) ? inode->durable.size : inode->cached.size;
    status.device += (uint64_t)this_node(); /* each mount has a number of its own */
    if (S_ISDIR(status.mode) && status.links > 0 && disk.habits.counts_subdirectories)
        status.links = 2 + inode->subdirectories;
    if (!disk.habits.keeps_births)
        status.birth_ns = status.modified_ns;
    return status;
}

int mount_refresh(struct inode *inode)
{
    struct attribute_cache *seen = &inode->seen[this_node()];
    if (mount_is_stale(inode)) {
        seen->expires_ns = 0;
        return -ESTALE;
    }
    uint64_t life_ns =
        S_ISDIR(inode->status.mode) ? disk.habits.directory_cache_ns : disk.habits.file_cache_ns;
    *seen = (struct attribute_cache){true_status(inode), inode->version, now_ns + life_ns};
    return 0;
}

static bool is_believed(const struct inode *inode)
{
    return is_nfs() && now_ns < inode->seen[this_node()].expires_ns;
}

int mount_status(struct inode *inode, bool fresh, struct dio_file_status *status)
{
    const struct attribute_cache *seen = &inode->seen[this_node()];
    int error = fresh || !is_believed(inode) ? mount_refresh(inode) : 0;
    if (error)
        return error;
    disk_tally.stale_attributes += seen->version != inode->version;
    *status = seen->status;
    return 0;
}

/* Names. */

static void cache_name(struct entry *entry)
{
    entry->seen[this_node()] =
        (struct name_cache){entry->inode, entry->directory->seen[this_node()].version};
    if (entry->inode)
        mount_refresh(entry->inode);
}

/* The reply to a change carries the directory's new attributes. */
void mount_learn(struct entry *entry)
{
    mount_refresh(entry->directory);
    cache_name(entry);
}

static int look_up(struct entry *entry, bool revalidates, struct inode **inode)
{
    struct inode *directory = entry->directory;
    *inode = entry->inode;
    if (!is_nfs())
        return 0;
    if (!is_believed(directory) && mount_refresh(directory) != 0)
        return -ESTALE;
    const struct name_cache *seen = &entry->seen[this_node()];
    if (!revalidates && seen->version == directory->seen[this_node()].version) {
        disk_tally.stale_names += seen->inode != entry->inode;
        *inode = seen->inode;
        return 0;
    }
    if (mount_is_stale(directory))
        return -ESTALE;
    cache_name(entry);
    return 0;
}

static int step_into(const char *name, size_t length, bool revalidates, struct found *found)
{
    struct inode *directory = found->inode;
    if (!directory)
        return -ENOENT;
    if (!S_ISDIR(directory->status.mode))
        return -ENOTDIR;
    if (length > NAME_MAX)
        return -ENAMETOOLONG;
    if (length <= 2 && strncmp(name, "..", length) == 0) {
        *found = (struct found){NULL, length == 1 ? directory : directory->parent};
        return 0;
    }
    found->entry = entry_of(directory, name, length);
    return look_up(found->entry, revalidates, &found->inode);
}

static int walk(struct inode *start, const char *path, int flags, int depth, struct found *found)
{
    *found = (struct found){NULL, path[0] == '/' ? disk.root : start};
    int error = depth > SYMLINKS_MAX ? -ELOOP : 0;
    for (path += strspn(path, "/"); *path && !error;) {
        const char *name = path;
        size_t length = strcspn(name, "/");
        path += length + strspn(name + length, "/");
        bool is_last = !*path;
        error = step_into(name, length, (flags & REVALIDATE) || (is_last && (flags & FIND_TO_MAKE)),
                          found);
        const struct inode *inode = found->inode;
        if (!error && inode && S_ISLNK(inode->status.mode) && (!is_last || (flags & FIND_FOLLOW)))
            error = walk(found->entry->directory, (const char *)inode->cached.bytes,
                         flags | FIND_FOLLOW, depth + 1, found);
    }
    return error;
}

static int find_once(struct inode *start, const char *path, int flags, struct found *found)
{
    int error = walk(start, path, flags, 0, found);
    if (error)
        return error;
    if (!found->inode && !(flags & FIND_TO_MAKE))
        return -ENOENT;
    if (flags & FIND_CHANGE) {
        if (!found->entry)
            return -EINVAL;
        if (found->entry->directory->status.links == 0)
            return is_nfs() ? -ESTALE : -ENOENT;
    }
    const struct inode *inode = found->inode;
    bool asks_server = inode && ((flags & FIND_USE) || !is_believed(inode));
    return asks_server && mount_is_stale(inode) ? -ESTALE : 0;
}

int mount_find(int directory, const char *path, int flags, struct found *found)
{
    bool is_rooted = directory == AT_FDCWD || path[0] == '/';
    struct inode *start = is_rooted ? disk.root : descriptor_of(directory)->inode;
    int error = find_once(start, path, flags, found);
    return error == -ESTALE ? find_once(start, path, flags | REVALIDATE, found) : error;
}

/* Time. */

static void pause_for(uint64_t duration_ns)
{
    task_wait(NULL, now_ns + duration_ns);
}

static void meet_faults(uint64_t odds)
{
    if (disk.stalls + disk.ambushes == 0 || !one_in(odds))
        return;
    if (take_fault(&disk.stalls)) {
        trace(this_process->name, "has a call stall for %.1f s", (double)disk.stall_ns / 1e9);
        disk_tally.stalls++;
        disk.stalled_until_ns = dio_max(disk.stalled_until_ns, now_ns + disk.stall_ns);
        pause_for(disk.stall_ns);
    } else if (take_fault(&disk.ambushes)) {
        this_process->is_ambushed = true;
        pause_for(0);
    }
}

void call_begin(enum call_kind kind)
{
    disk_tally.calls++;
    bool hiccups = kind >= NAMING_CALL && one_in(kind == PUBLISHING_CALL ? 6 : 40);
    pause_for(random_ns(disk.habits.latency_ms + (hiccups ? disk.habits.hiccup_ms : 0) + 1));
    meet_faults(kind != disk.aim ? 400 : kind == PLAIN_CALL ? 20 : 2);
}

void call_linger(void)
{
    pause_for(random_ns(2 * disk.habits.latency_ms + 1));
}

int call_end(int result, const char *call, int directory, const char *path)
{
    disk_tally.stale_handles += result == -ESTALE;
    trace(this_process->name, "%s %s%s%s%s%s", call,
          directory < 0 ? "" : descriptor_of(directory)->name, directory >= 0 && *path ? "/" : "",
          path, result < 0 ? ": " : "", result < 0 ? strerror(-result) : "");
    if (one_in(8))
        call_linger();
    meet_faults(disk.aim == PLAIN_CALL ? 20 : 400);
    return result;
}

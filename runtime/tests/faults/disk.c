/* What the file system's servers hold, and what a power cut leaves of it. */
#include "disk.h"

#include "base/checksum.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COMMIT_INTERVAL_NS (5 * DIO_SECOND_NS) /* ext4's, and so Lustre's */

enum {
    UNCOMMITTED_MAX = 4096,
    NUMBERS_MAX = 1 << 14,
    SECTOR_BYTES = 8,
};

struct disk disk;
struct disk_tally disk_tally;

static struct inode *inodes, *destination;
static bool numbers_taken[NUMBERS_MAX];
static uint64_t last_number;

/* The changes of names that a power cut may undo. */
static struct {
    struct change {
        struct entry *entry;
        struct inode *before;
        uint64_t time_ns;
        bool continues;
    } ring[UNCOMMITTED_MAX];
    uint64_t committed, made;
} journal;

/* Files. */

uint64_t disk_stamp_ns(void)
{
    bool by_node = this_process && !is_nfs();
    uint64_t time_ns =
        now_ns + (by_node ? this_process->node->unix_time_ns : disk.habits.unix_time_ns);
    return time_ns - time_ns % disk.habits.tick_ns;
}

static uint64_t take_number(void)
{
    uint64_t number = disk.habits.reuses_inodes ? 1 : last_number + 1;
    while (numbers_taken[number % NUMBERS_MAX])
        number++;
    numbers_taken[number % NUMBERS_MAX] = true;
    disk_tally.reused_inodes += number <= last_number;
    last_number = dio_max(last_number, number);
    return number;
}

struct inode *inode_create(mode_t mode)
{
    static struct dio_file_status first;
    if (!first.device)
        first = (struct dio_file_status){.owner = geteuid(), .group = getegid(), .device = 1};
    struct inode *inode = driver_allocate(sizeof *inode);
    *inode = (struct inode){inodes, first, .holds_number = true};
    inode->status.mode = mode;
    inode->status.inode = take_number();
    inode->status.birth_ns = disk_stamp_ns();
    inode_touch(inode, true);
    return inodes = inode;
}

void inode_touch(struct inode *inode, bool is_modified)
{
    inode->version++;
    inode->status.changed_ns = disk_stamp_ns();
    if (is_modified)
        inode->status.modified_ns = inode->status.changed_ns;
}

/* An NFS server does not know who has a file open. */
void inode_release(struct inode *inode)
{
    if (inode->holds_number && inode->status.links == 0 && (inode->opens == 0 || is_nfs()))
        inode->holds_number = numbers_taken[inode->status.inode % NUMBERS_MAX] = false;
}

void image_resize(struct image *image, uint64_t size)
{
    if (size >= image->capacity) {
        image->capacity = 2 * size + 64;
        uint8_t *bytes = driver_allocate(image->capacity);
        if (image->bytes)
            memcpy(bytes, image->bytes, image->size);
        free(image->bytes);
        image->bytes = bytes;
    }
    if (size > image->size)
        memset(image->bytes + image->size, 0, size - image->size);
    image->size = size;
}

void image_write(struct image *image, const void *bytes, size_t size, uint64_t offset)
{
    if (size == 0)
        return;
    image_resize(image, dio_max(image->size, offset + size));
    memcpy(image->bytes + offset, bytes, size);
}

static void image_copy(struct image *to, const struct image *from)
{
    to->size = 0;
    image_write(to, from->bytes, from->size, 0);
}

void inode_write_back(struct inode *inode)
{
    image_copy(&inode->durable, &inode->cached);
    inode->dirty_on = NULL;
}

/* Names. */

/* A directory is in the order of its names' hashes, as on ext4. */
struct entry *entry_of(struct inode *directory, const char *name, size_t length)
{
    uint64_t hash = dio_checksum(name, length) * (2 * directory->status.inode + 1);
    struct entry **link = &directory->entries;
    while (*link && (*link)->hash < hash)
        link = &(*link)->next;
    if (*link && (*link)->hash == hash)
        return *link;
    struct entry *entry = driver_allocate(sizeof *entry + length + 1);
    *entry = (struct entry){*link, directory, .hash = hash};
    memcpy(entry->name, name, length);
    return *link = entry;
}

static struct change *change_at(uint64_t position)
{
    return &journal.ring[position % UNCOMMITTED_MAX];
}

void disk_commit(uint64_t changes)
{
    while (changes < journal.made && change_at(changes)->continues)
        changes++;
    journal.committed = dio_max(journal.committed, changes);
}

static void commit_old_changes(void)
{
    while (journal.committed < journal.made &&
           change_at(journal.committed)->time_ns + COMMIT_INTERVAL_NS < now_ns)
        disk_commit(journal.committed + 1);
}

static void point(struct entry *entry, struct inode *inode)
{
    if (entry->inode) {
        entry->inode->status.links--;
        entry->directory->subdirectories -= S_ISDIR(entry->inode->status.mode);
    }
    entry->inode = inode;
    if (inode) {
        inode->status.links++;
        entry->directory->subdirectories += S_ISDIR(inode->status.mode);
        inode->parent = entry->directory;
    }
}

void entry_set(struct entry *entry, struct inode *inode, bool continues)
{
    commit_old_changes();
    require(journal.made - journal.committed < UNCOMMITTED_MAX, "names change without end");
    struct inode *before = entry->inode;
    *change_at(journal.made++) = (struct change){entry, before, now_ns, continues};
    point(entry, inode);
    struct inode *concerned[] = {entry->directory, before, inode};
    for (size_t i = 0; i < DIO_COUNT(concerned); i++) {
        if (concerned[i]) {
            concerned[i]->last_change = journal.made;
            inode_touch(concerned[i], i == 0);
            inode_release(concerned[i]);
        }
    }
    if (is_nfs())
        disk_commit(journal.made);
}

/* The view from outside. */

static struct inode *durable_inode(const struct entry *entry)
{
    for (uint64_t i = journal.committed; i < journal.made; i++) {
        if (change_at(i)->entry == entry)
            return change_at(i)->before;
    }
    return entry->inode;
}

static struct inode *find_beneath(struct inode *inode, const char *name, bool durably)
{
    while (inode && *name) {
        size_t length = strcspn(name, "/");
        const struct entry *entry = entry_of(inode, name, length);
        inode = durably ? durable_inode(entry) : entry->inode;
        name += length + (name[length] == '/');
    }
    return inode;
}

const struct inode *disk_follow(const struct inode *inode, bool durably)
{
    if (!inode || !S_ISLNK(inode->status.mode) || inode->cached.bytes[0] != '/')
        return inode;
    const struct inode *file =
        find_beneath(disk.root, (const char *)inode->cached.bytes + 1, durably);
    return file ? file : inode;
}

const struct inode *disk_find(const char *name, bool durably)
{
    commit_old_changes();
    return disk_follow(find_beneath(destination, name, durably), durably);
}

static void walk(const struct inode *directory, char *name, size_t length,
                 void (*visit)(const char *name, const struct inode *inode))
{
    for (const struct entry *entry = directory->entries; entry; entry = entry->next) {
        if (!entry->inode)
            continue;
        int added = snprintf(name + length, PATH_MAX - length, "/%s", entry->name);
        visit(name + 1, entry->inode);
        walk(entry->inode, name, length + (size_t)added, visit);
    }
}

void disk_walk(const char *path, void (*visit)(const char *name, const struct inode *inode))
{
    char name[PATH_MAX];
    walk(find_beneath(disk.root, path + 1, false), name, 0, visit);
}

/* Losses. */

/* The size and each sector may or may not have been written back. */
static void tear(struct inode *inode)
{
    struct image *cached = &inode->cached, *durable = &inode->durable;
    uint64_t kept_in_4 = random_below(5);
    if (random_below(4) < kept_in_4)
        image_resize(durable, cached->size);
    uint64_t size = dio_min(durable->size, cached->size);
    for (uint64_t at = 0; at < size; at += SECTOR_BYTES) {
        if (random_below(4) < kept_in_4)
            image_write(durable, cached->bytes + at, dio_min(SECTOR_BYTES, size - at), at);
    }
    image_copy(cached, durable);
    inode->dirty_on = NULL;
    inode->version++;
    disk_tally.torn_files += inode->status.links > 0 && kept_in_4 < 4;
}

void disk_lose_node(const struct node *node)
{
    for (struct inode *inode = inodes; inode; inode = inode->next) {
        if (inode->dirty_on == node)
            tear(inode);
        inode->seen[node->index].expires_ns = 0;
        inode->is_synced_to_mds[node->index] = false;
        for (struct entry *entry = inode->entries; entry; entry = entry->next)
            entry->seen[node->index].version = 0;
    }
}

void disk_lose_power(void)
{
    commit_old_changes();
    if (one_in(2))
        disk_commit(journal.committed + random_below(journal.made - journal.committed + 1));
    for (; journal.made > journal.committed; journal.made--) {
        struct change *change = change_at(journal.made - 1);
        trace("disk", "forgets a change of %s", change->entry->name);
        point(change->entry, change->before);
        disk_tally.lost_names++;
    }
    memset(numbers_taken, 0, sizeof numbers_taken);
    for (struct inode *inode = inodes; inode; inode = inode->next) {
        inode->last_change = 0;
        inode->holds_number = inode->status.links > 0;
        numbers_taken[inode->status.inode % NUMBERS_MAX] |= inode->holds_number;
    }
}

/* The whole. */

static struct habits random_habits(void)
{
    static const enum dio_fs_kind kinds[] = {DIO_FS_OTHER, DIO_FS_LUSTRE, DIO_FS_NFS};
    struct habits habits = {kinds[random_below(DIO_COUNT(kinds))]};
    habits.locks = (enum lock_reach)random_below(LOCKS_ABSENT + 1);
    habits.latency_ms = one_in(4) ? 20 : 1 + random_below(3);
    habits.hiccup_ms = one_in(2) ? 300 : 0;
    bool has_whole_seconds = habits.kind == DIO_FS_LUSTRE || one_in(4);
    habits.tick_ns = has_whole_seconds ? DIO_SECOND_NS : 4 * DIO_MILLISECOND_NS;
    habits.unix_time_ns = UNIX_TIME_NS + (one_in(2) ? random_ns(6 * DAY_MS) : 0);
    habits.file_cache_ns = 3 * DIO_SECOND_NS + (one_in(2) ? random_ns(57000) : 0);
    habits.directory_cache_ns = 30 * DIO_SECOND_NS + random_ns(30000);
    habits.reuses_inodes = habits.kind != DIO_FS_LUSTRE && !one_in(4);
    habits.keeps_births = habits.kind != DIO_FS_NFS && !one_in(4);
    habits.counts_subdirectories = !one_in(4);
    return habits;
}

static struct inode *make_directory(struct inode *parent, const char *name)
{
    struct inode *directory = inode_create(S_IFDIR | 0755);
    entry_set(entry_of(parent, name, strlen(name)), directory, false);
    return directory;
}

void disk_format(void)
{
    disk = (struct disk){random_habits()};
    disk.root = inode_create(S_IFDIR | 0755);
    disk.root->parent = disk.root;
    disk.root->status.links = 1;
    struct inode *scratch = make_directory(disk.root, "scratch");
    destination = make_directory(scratch, "out");
    make_directory(scratch, "targets");
    disk_commit(journal.made);
}

void disk_add_segments(size_t count)
{
    struct inode *log = make_directory(make_directory(destination, ".dartio"), "commits");
    for (size_t i = 0; i < count; i++) {
        char name[32];
        int length = snprintf(name, sizeof name, "%016" PRIx64 ".log", random_u64());
        entry_set(entry_of(log, name, (size_t)length), inode_create(S_IFREG | 0644), false);
    }
    disk_commit(journal.made);
}

void disk_destroy(void)
{
    for (struct inode *inode; (inode = inodes); free(inode)) {
        inodes = inode->next;
        for (struct entry *entry; (entry = inode->entries); free(entry))
            inode->entries = entry->next;
        free(inode->cached.bytes);
        free(inode->durable.bytes);
    }
    memset(numbers_taken, 0, sizeof numbers_taken);
    last_number = journal.committed = journal.made = 0;
}

#include "store/orphans.h"

#include "base/checksum.h"
#include "base/clock.h"
#include "base/daemon.h"
#include "store/fs.h"
#include "store/journal.h"
#include "store/partial.h"
#include "store/path.h"

#include <stdlib.h>
#include <string.h>

struct dead_page {
    struct dio_table_entry by_name;
    struct dio_list in_orphans;
    uint64_t owner;
    uint64_t found_dead_ns, due_ns;
};

struct sweep {
    struct dio_orphans *orphans;
    int journals;
    struct dio_list kept;
    uint64_t next_ns;
    struct dead_page *page; /* being read */
    bool has_failed;        /* to remove one of its files */
};

void dio_orphans_init(struct dio_orphans *orphans, struct dio_lease *lease,
                      const struct dio_trash *trash)
{
    *orphans = (struct dio_orphans){lease, trash, .give_up_ns = DIO_NEVER};
    dio_list_init(&orphans->pages);
}

void dio_orphans_forget(struct dio_orphans *orphans)
{
    dio_list_each (page, &orphans->pages, struct dead_page, in_orphans) {
        dio_table_remove(&orphans->pages_by_name, &page->by_name);
        free(page);
    }
    dio_list_init(&orphans->pages);
}

static bool is_dead(const struct dio_orphans *orphans, uint64_t owner)
{
    return dio_lease_judge(orphans->lease, owner, 0) == DIO_DEAD;
}

/* Most of a page's files have been published. Before it touches one that has not, it makes sure
 * that the owner has not woken up. */
static int remove_partial(const struct sweep *sweep, const struct dio_record *record)
{
    const struct dio_trash *trash = sweep->orphans->trash;
    struct dio_partial_name name = dio_partial_name(record->stream);
    int parent = dio_path_open_parent(trash->root, record->name, false);
    int error =
        parent < 0 ? parent : dio_fs_status(parent, name.text, 0, &(struct dio_file_status){0});
    bool is_orphan = !error && is_dead(sweep->orphans, sweep->page->owner);
    error = error ? error : -EBUSY;
    if (is_orphan)
        error = dio_trash_remove(trash, parent, name.text);
    dio_fs_close(&parent);
    return error;
}

/* A file that is gone, or in a directory that its user has protected, is not worth a second try. */
static bool is_dealt_with(int error)
{
    return !error || dio_fs_is_gone(error) || error == -ENOTDIR || error == -ELOOP ||
           error == -EACCES || error == -EPERM;
}

static void remove_if_due(void *argument, const struct dio_record *record)
{
    struct sweep *sweep = argument;
    struct dead_page *page = sweep->page;
    if (record->type != DIO_RECORD_OPENED || !dio_name_is_normal(record->name))
        return;
    uint64_t due_ns = page->found_dead_ns + dio_min(record->keep_ns, DIO_NEVER / 2);
    if (dio_now_ns() < due_ns)
        page->due_ns = dio_min(page->due_ns, due_ns);
    else if (!is_dealt_with(remove_partial(sweep, record)))
        sweep->has_failed = true;
}

/* Another user's page cannot be read, and is left to that user's janitor. */
static void read_page(struct sweep *sweep, struct dead_page *page, const char *entry)
{
    sweep->page = page;
    sweep->has_failed = false;
    page->due_ns = DIO_NEVER;
    int fd = dio_fs_open(sweep->journals, entry, O_RDONLY | O_NOFOLLOW, 0);
    int error = fd < 0 ? fd : dio_record_each(fd, NULL, remove_if_due, sweep);
    dio_fs_close(&fd);
    sweep->next_ns = dio_min(sweep->next_ns, page->due_ns);
    if (error || sweep->has_failed)
        page->due_ns = 0; /* at the next sweep, whenever that is */
    else if (page->due_ns == DIO_NEVER && is_dead(sweep->orphans, page->owner))
        dio_fs_unlink(sweep->journals, entry);
}

static struct dead_page *find_or_add(struct dio_orphans *orphans, const char *entry, uint64_t owner)
{
    const struct dio_stream_id key = {owner, dio_checksum(entry, strlen(entry))};
    struct dio_table_entry *found = dio_table_find(&orphans->pages_by_name, key);
    if (found)
        return DIO_CONTAINER(found, struct dead_page, by_name);
    struct dead_page *page = dio_must_allocate(sizeof *page);
    *page = (struct dead_page){.owner = owner, .found_dead_ns = dio_now_ns()};
    dio_list_init(&page->in_orphans);
    dio_table_insert(&orphans->pages_by_name, &page->by_name, key);
    return page;
}

/* A page from before there were leases has a random number for a name, which reads as the id of a
 * lease that is gone. */
static int sweep_page(void *argument, const char *entry)
{
    struct sweep *sweep = argument;
    if (dio_now_ns() >= sweep->orphans->give_up_ns)
        return -ECANCELED;
    uint64_t owner = dio_lease_id_in(entry);
    if (!owner || !is_dead(sweep->orphans, owner))
        return 0;
    struct dead_page *page = find_or_add(sweep->orphans, entry, owner);
    dio_list_move_to_end(&sweep->kept, &page->in_orphans);
    if (dio_now_ns() >= page->due_ns)
        read_page(sweep, page, entry);
    else
        sweep->next_ns = dio_min(sweep->next_ns, page->due_ns);
    return 0;
}

uint64_t dio_orphans_sweep(struct dio_orphans *orphans)
{
    struct sweep sweep = {orphans,
                          dio_path_open_parent(orphans->trash->root, DIO_JOURNALS "/", false),
                          .next_ns = DIO_NEVER};
    dio_list_init(&sweep.kept);
    if (sweep.journals >= 0)
        dio_fs_list(sweep.journals, "", sweep_page, &sweep);
    dio_fs_close(&sweep.journals);
    dio_orphans_forget(orphans); /* the pages that are gone, and those whose owners are back */
    dio_list_move_all(&orphans->pages, &sweep.kept);
    return sweep.next_ns;
}

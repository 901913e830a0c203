#include "store/journal.h"

#include "base/daemon.h"
#include "base/system.h"
#include "core/name.h"
#include "store/partial.h"
#include "store/path.h"
#include "store/record.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAGE_BYTES (256 * DIO_KIB)
#define SWEEP_INTERVAL_NS (30 * DIO_SECOND_NS)

struct dio_journal_page {
    struct dio_list in_journal;
    int fd;
    char name[32];
    uint64_t size_bytes;
    uint64_t files; /* that may still exist */
};

void dio_journal_init(struct dio_journal *journal, const struct dio_trash *trash, int directory)
{
    *journal = (struct dio_journal){trash, directory, .started_s = time(NULL)};
    pthread_mutex_init(&journal->lock, NULL);
    dio_list_init(&journal->pages);
}

/* A page with files stays on disk, unlocked, for the next daemon to sweep. */
static void close_page(struct dio_journal *journal, struct dio_journal_page *page)
{
    if (page->files == 0)
        unlinkat(journal->directory, page->name, 0);
    dio_list_remove(&page->in_journal);
    close(page->fd);
    free(page);
}

void dio_journal_close(struct dio_journal *journal)
{
    dio_list_each (page, &journal->pages, struct dio_journal_page, in_journal)
        close_page(journal, page);
    dio_close(&journal->directory);
    pthread_mutex_destroy(&journal->lock);
}

/* For its owner alone: it names files that may lie in private directories. */
static int start_page(struct dio_journal *journal)
{
    struct dio_journal_page *page = dio_must_allocate(sizeof *page);
    snprintf(page->name, sizeof page->name, "%016" PRIx64 ".live", dio_random_u64());
    page->fd = openat(journal->directory, page->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (page->fd < 0) {
        int error = -errno;
        free(page);
        return error;
    }
    flock(page->fd, LOCK_EX); /* where that fails, so does a sweeper's, and nothing is swept */
    dio_list_init(&page->in_journal);
    dio_list_move_to_end(&journal->pages, &page->in_journal);
    journal->current = page;
    return 0;
}

static int append(struct dio_journal *journal, const struct dio_record_batch *batch,
                  struct dio_journal_page **noted_in)
{
    int error = journal->current ? 0 : start_page(journal);
    if (error)
        return error;
    struct dio_journal_page *page = journal->current;
    error = dio_write_at(page->fd, batch->bytes, batch->size, page->size_bytes);
    if (error)
        return error;
    page->size_bytes += batch->size;
    page->files++;
    if (page->size_bytes >= PAGE_BYTES)
        journal->current = NULL;
    *noted_in = page;
    return 0;
}

int dio_journal_note(struct dio_journal *journal, struct dio_stream_id stream, const char *name,
                     uint64_t keep_ns, struct dio_journal_page **page)
{
    struct dio_record_batch batch = {0};
    dio_record_add(
        &batch, (struct dio_record){DIO_RECORD_OPENED, stream, .name = name, .keep_ns = keep_ns});
    pthread_mutex_lock(&journal->lock);
    int error = append(journal, &batch, page);
    pthread_mutex_unlock(&journal->lock);
    free(batch.bytes);
    return error;
}

void dio_journal_release(struct dio_journal *journal, struct dio_journal_page *page)
{
    if (!page)
        return;
    pthread_mutex_lock(&journal->lock);
    if (--page->files == 0 && page != journal->current)
        close_page(journal, page);
    pthread_mutex_unlock(&journal->lock);
}

struct walk {
    int directory;
    void (*visit)(void *context, const struct dio_record *record);
    void *context;
};

static int walk_page(void *argument, const char *name)
{
    const struct walk *walk = argument;
    int page = openat(walk->directory, name, O_RDONLY | O_CLOEXEC);
    if (page >= 0)
        dio_record_each(page, NULL, walk->visit, walk->context);
    dio_close(&page);
    return 0;
}

/* In this order, so that a page that is being marked dead is not missed. */
void dio_journal_each(const struct dio_journal *journal,
                      void (*visit)(void *context, const struct dio_record *record), void *context)
{
    struct walk walk = {journal->directory, visit, context};
    dio_path_each_entry(journal->directory, ".live", walk_page, &walk);
    dio_path_each_entry(journal->directory, ".dead", walk_page, &walk);
}

struct sweep {
    const struct dio_journal *journal;
    uint64_t next_ns;
    uint64_t dead_for_ns; /* of the page being read */
    bool page_needed;
};

/* Renaming and touching a page records when its owner was first seen dead. */
static int mark_if_dead(void *argument, const char *name)
{
    const struct dio_journal *journal = ((struct sweep *)argument)->journal;
    int page = openat(journal->directory, name, O_RDWR | O_CLOEXEC);
    struct stat status;
    /* An empty page may be so new that it is not locked yet. */
    if (page >= 0 && fstat(page, &status) == 0 && status.st_size > 0 &&
        flock(page, LOCK_EX | LOCK_NB) == 0) {
        char dead_name[32];
        snprintf(dead_name, sizeof dead_name, "%.16s.dead", name);
        futimens(page, NULL);
        renameat(journal->directory, name, journal->directory, dead_name);
    }
    dio_close(&page);
    return 0;
}

static void remove_if_expired(void *argument, const struct dio_record *record)
{
    struct sweep *sweep = argument;
    if (record->type != DIO_RECORD_OPENED || !dio_name_is_normal(record->name))
        return;
    if (sweep->dead_for_ns < record->keep_ns) {
        sweep->page_needed = true;
        sweep->next_ns = dio_min(sweep->next_ns, record->keep_ns - sweep->dead_for_ns);
        return;
    }
    int directory = dio_path_open_parent(sweep->journal->trash->root, record->name, false);
    if (directory >= 0)
        dio_trash_remove(sweep->journal->trash, directory, dio_partial_name(record->stream).text);
    dio_close(&directory);
}

static int sweep_dead_page(void *argument, const char *name)
{
    struct sweep *sweep = argument;
    int page = openat(sweep->journal->directory, name, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (page >= 0 && fstat(page, &status) == 0) {
        /* Clients could not come back while nobody was here. A second goes to rounding. */
        uint64_t since_s = dio_max((uint64_t)status.st_mtime, (uint64_t)sweep->journal->started_s);
        uint64_t now_s = (uint64_t)time(NULL);
        sweep->dead_for_ns = (now_s - dio_min(now_s, since_s + 1)) * DIO_SECOND_NS;
        sweep->page_needed = false;
        if (dio_record_each(page, NULL, remove_if_expired, sweep) == 0 && !sweep->page_needed)
            unlinkat(sweep->journal->directory, name, 0);
    }
    dio_close(&page);
    return 0;
}

uint64_t dio_journal_sweep(const struct dio_journal *journal)
{
    struct sweep sweep = {.journal = journal, .next_ns = SWEEP_INTERVAL_NS};
    dio_path_each_entry(journal->directory, ".live", mark_if_dead, &sweep);
    dio_path_each_entry(journal->directory, ".dead", sweep_dead_page, &sweep);
    return dio_max(sweep.next_ns, DIO_SECOND_NS);
}

#include "store/journal.h"

#include "base/daemon.h"
#include "core/list.h"
#include "store/leased_file.h"
#include "store/path.h"

#include <stdlib.h>

#define PAGE_BYTES (256 * DIO_KIB)

/* For its owner alone: it names files that may lie in private directories. */
static const struct dio_leased_kind page_kind = {DIO_JOURNALS "/", ".page", 0600};

struct dio_journal_page {
    struct dio_list in_journal;
    struct dio_leased_file file;
    uint64_t files; /* that may still exist */
};

struct dio_journal {
    int root;
    struct dio_lease *lease;
    pthread_mutex_t lock;
    struct dio_list pages;
    struct dio_journal_page *current;
};

struct dio_journal *dio_journal_create(int root, struct dio_lease *lease)
{
    struct dio_journal *journal = dio_must_allocate(sizeof *journal);
    *journal = (struct dio_journal){root, lease};
    pthread_mutex_init(&journal->lock, NULL);
    dio_list_init(&journal->pages);
    return journal;
}

/* A page with files stays on disk, for a janitor to sweep. */
static void close_page(struct dio_journal_page *page)
{
    if (!page)
        return;
    dio_leased_file_close(&page->file);
    if (page->files == 0)
        dio_fs_unlink(page->file.root, page->file.path);
    free(page);
}

void dio_journal_close(struct dio_journal *journal)
{
    if (!journal)
        return;
    dio_list_each (page, &journal->pages, struct dio_journal_page, in_journal)
        close_page(page);
    pthread_mutex_destroy(&journal->lock);
    free(journal);
}

/* Gives the page if it has done its work, for the caller to close outside the lock. */
static struct dio_journal_page *take_if_spent(struct dio_journal *journal,
                                              struct dio_journal_page *page)
{
    if (!page || page->files > 0 || page == journal->current)
        return NULL;
    dio_list_remove(&page->in_journal);
    return page;
}

static bool takes_notes(const struct dio_journal *journal, const struct dio_journal_page *page)
{
    return page && page->file.size_bytes < PAGE_BYTES &&
           page->file.term == dio_lease_term(journal->lease);
}

static struct dio_journal_page *count_file(struct dio_journal *journal)
{
    pthread_mutex_lock(&journal->lock);
    struct dio_journal_page *last = journal->current, *page = last;
    if (!takes_notes(journal, last)) {
        page = journal->current = dio_must_allocate(sizeof *page);
        dio_leased_file_init(&page->file, &page_kind, journal->root, journal->lease);
        dio_list_init(&page->in_journal);
        dio_list_move_to_end(&journal->pages, &page->in_journal);
    }
    page->files++;
    last = take_if_spent(journal, last);
    pthread_mutex_unlock(&journal->lock);
    close_page(last);
    return page;
}

static void uncount_file(struct dio_journal *journal, struct dio_journal_page *page,
                         bool has_failed)
{
    pthread_mutex_lock(&journal->lock);
    if (has_failed && journal->current == page)
        journal->current = NULL;
    page->files--;
    page = take_if_spent(journal, page);
    pthread_mutex_unlock(&journal->lock);
    close_page(page);
}

static int note(struct dio_journal *journal, struct dio_cargo cargo,
                struct dio_journal_page **noted_in)
{
    struct dio_journal_page *page = count_file(journal);
    int error = dio_leased_file_append(&page->file, cargo);
    if (error)
        uncount_file(journal, page, true);
    *noted_in = error ? NULL : page;
    return error;
}

/* If this daemon was stopped meanwhile, a janitor may have removed the page. */
int dio_journal_note(struct dio_journal *journal, struct dio_stream_id stream, const char *name,
                     uint64_t keep_ns, struct dio_journal_page **page)
{
    struct dio_record_batch batch = {0};
    dio_record_add(
        &batch, (struct dio_record){
                    .type = DIO_RECORD_OPENED, .stream = stream, .name = name, .keep_ns = keep_ns});
    const struct dio_cargo cargo = {batch.bytes, batch.size};
    int error = note(journal, cargo, page);
    if (error ? dio_fs_is_gone(error) : (*page)->file.term != dio_lease_term(journal->lease)) {
        dio_journal_release(journal, *page);
        error = note(journal, cargo, page);
    }
    free(batch.bytes);
    return error;
}

void dio_journal_release(struct dio_journal *journal, struct dio_journal_page *page)
{
    if (page)
        uncount_file(journal, page, false);
}

struct walk {
    int journals;
    void (*visit)(void *context, const struct dio_record *record);
    void *context;
};

static int walk_page(void *argument, const char *entry)
{
    const struct walk *walk = argument;
    int page = dio_fs_open(walk->journals, entry, O_RDONLY | O_NOFOLLOW, 0);
    if (page >= 0)
        dio_record_each(page, NULL, walk->visit, walk->context);
    dio_fs_close(&page);
    return 0;
}

void dio_journal_each(int root, void (*visit)(void *context, const struct dio_record *record),
                      void *context)
{
    struct walk walk = {dio_path_open_parent(root, DIO_JOURNALS "/", false), visit, context};
    if (walk.journals >= 0)
        dio_fs_list(walk.journals, "", walk_page, &walk);
    dio_fs_close(&walk.journals);
}

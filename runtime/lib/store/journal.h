/*
 * Which partial files a daemon may have made, so that others can clear up after its death without
 * walking the whole destination. A daemon holds a lock on each of its journals, and removes one
 * when none of its files is left.
 */
#pragma once

#include "core/list.h"
#include "core/message.h"
#include "store/record.h"
#include "store/trash.h"

#include <pthread.h>
#include <time.h>

struct dio_journal_page;

struct dio_journal {
    const struct dio_trash *trash;
    int directory;
    pthread_mutex_t lock;
    struct dio_list pages;
    struct dio_journal_page *current; /* being appended to, or NULL */
    time_t started_s;
};

void dio_journal_init(struct dio_journal *journal, const struct dio_trash *trash, int directory);
void dio_journal_close(struct dio_journal *journal);

/* Call before making the partial file, and give `page` back once it is gone. Any thread may. */
int dio_journal_note(struct dio_journal *journal, struct dio_stream_id stream, const char *name,
                     uint64_t keep_ns, struct dio_journal_page **page);
void dio_journal_release(struct dio_journal *journal, struct dio_journal_page *page);

/* Visits the records of every daemon on the directory, alive or dead. */
void dio_journal_each(const struct dio_journal *journal,
                      void (*visit)(void *context, const struct dio_record *record), void *context);

/* Removes the partial files of dead daemons whose clients have had their time to come back.
 * Returns how soon to look again. */
uint64_t dio_journal_sweep(const struct dio_journal *journal);

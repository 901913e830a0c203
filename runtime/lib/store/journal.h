/*
 * Which partial files a daemon may have made, so that others can clear up after its death without
 * walking the whole destination. A journal's pages bear the id of the daemon's lease, and one is
 * removed when none of its files is left. Any thread may call these.
 */
#pragma once

#include "core/message.h"
#include "store/lease.h"
#include "store/record.h"

#define DIO_JOURNALS DIO_RESERVED_PREFIX "/journals"

struct dio_journal;
struct dio_journal_page;

/* Makes no call. */
struct dio_journal *dio_journal_create(int root, struct dio_lease *lease);
void dio_journal_close(struct dio_journal *journal);

/* Call before making the partial file, and give `page`, which may be NULL, back once it is gone. */
int dio_journal_note(struct dio_journal *journal, struct dio_stream_id stream, const char *name,
                     uint64_t keep_ns, struct dio_journal_page **page);
void dio_journal_release(struct dio_journal *journal, struct dio_journal_page *page);

/* Visits the records of every daemon on the directory, alive or dead. */
void dio_journal_each(int root, void (*visit)(void *context, const struct dio_record *record),
                      void *context);

/* Applications that write a few names again and again, read their own and each other's files back,
 * and claim their ranks. */
#include "world.h"

#include <string.h>

enum {
    WRITERS_MAX = 3,
    NAMES = 2, /* of an application */
    FILES = WRITERS_MAX * NAMES,
    STREAMS_MAX = 12,
    READS_MAX = 16,
    AUDITOR = WRITERS_MAX,
};

static const char *const paths[FILES] = {"a0", "a1", "b0", "sub/b1", "sub/c0", "sub/dir/c1"};

/* What was closed under one name, in order. */
static struct history {
    struct version {
        uint64_t ticket;
        struct contents contents;
        bool is_lent;
        bool committed, overlooked; /* by a read that came after it */
    } versions[STREAMS_MAX];
    size_t count;
    size_t saved; /* how many there were up to the last that the application knows is saved */
} histories[FILES];

static struct agenda {
    uint64_t streams, reads; /* yet to be started */
} agendas[APPLICATIONS];

static size_t writer_count, last_closed;

static size_t index_of(const struct application *application)
{
    return application->config.rank;
}

/* The checks. */

static void closed(struct application *application, const struct thread *thread, uint64_t ticket)
{
    bool is_lent = false;
    for (uint64_t i = 0; i < application->loan_count; i++)
        is_lent |= application->loans[i].ticket == ticket && !application->loans[i].returned;
    last_closed = thread->file;
    struct history *history = &histories[thread->file];
    history->versions[history->count++] = (struct version){ticket, thread->contents, is_lent};
}

static bool is_version(const struct history *history, size_t first, const struct image *image)
{
    while (first < history->count && !holds(image, &history->versions[first].contents))
        first++;
    return first < history->count;
}

/* A name may have either entry after a power cut, and its file either contents. */
static void inspect_name(const struct history *history, const char *path)
{
    for (int durably = 0; durably <= 1; durably++) {
        const struct inode *inode = disk_find(path, durably);
        require(inode || history->saved == 0, "saved means saved: %s could be lost", path);
        if (!inode)
            continue;
        require(is_version(history, 0, &inode->cached), "whole or absent: wrong bytes in %s", path);
        require(is_version(history, 0, &inode->durable),
                "whole or absent: %s is named before its sync", path);
        require(history->saved == 0 || is_version(history, history->saved - 1, &inode->durable),
                "saved means saved: an older version is or could be %s", path);
    }
}

static void inspect_disk(void)
{
    for (size_t file = 0; file < writer_count * NAMES; file++)
        inspect_name(&histories[file], paths[file]);
}

static void committed(struct application *application, const struct dio_outcome *outcome)
{
    size_t file = index_of(application) * NAMES;
    while (strcmp(paths[file], outcome->name) != 0)
        file++;
    struct history *history = &histories[file];
    size_t index = 0;
    while (index < history->count && history->versions[index].ticket != outcome->ticket)
        index++;
    require(index < history->count, "a stream that was not closed whole is called committed");
    require(index >= history->saved, "one name committed out of close order");
    require(!history->versions[index].overlooked, "a read did not wait for an earlier close");
    history->versions[index].committed = true;
    history->saved = index + 1;
    tally.committed++;
    inspect_disk();
}

/* Whatever was closed is saved, unless lent memory was part of it. */
static void outlived(uint32_t rank)
{
    for (size_t file = (size_t)rank * NAMES; rank != AUDITOR && file < (rank + 1) * NAMES; file++) {
        struct history *history = &histories[file];
        for (size_t i = history->saved; i < history->count; i++) {
            history->saved = history->versions[i].is_lent ? history->saved : i + 1;
            tally.versions_outliving += !history->versions[i].is_lent;
        }
    }
    inspect_disk();
}

static void answered(struct application *application, struct reader *reader)
{
    (void)application;
    struct history *history = &histories[reader->file];
    int error = reader->read.error;
    /* The core starts over eight times for a file that keeps being replaced. */
    if (checker_excuses(reader) || (error == -ESTALE && history->count > 8) ||
        (error == 0 && reader->read.kind == DIO_FETCH_CLAIM))
        return;
    require(error == 0 || error == -ENOENT || error == -ERANGE,
            "a read failed that could have been served: %s: %s (%s)", reader->path, reader->reason,
            strerror(-error));
    size_t found = error == -ENOENT ? 0 : history->count; /* counting from 1 */
    while (found > 0 && !read_gave(reader, &history->versions[found - 1].contents))
        found--;
    require(found > 0 || error == -ENOENT, "one version or none: a read of %s gave wrong bytes",
            reader->path);
    for (size_t i = found; i < reader->versions_known; i++) {
        require(!history->versions[i].committed,
                "saved means saved: a read of %s gave an older version, or none", reader->path);
        history->versions[i].overlooked = true;
    }
    tally.reads += error == 0;
}

/* The applications. */

static bool open_stream(struct application *application, struct thread *thread)
{
    struct agenda *agenda = &agendas[index_of(application)];
    if (agenda->streams == 0)
        return false;
    agenda->streams--;
    thread->file = index_of(application) * NAMES + random_below(NAMES);
    writer_open(application, thread, paths[thread->file]);
    return true;
}

static struct dio_read choose_range(size_t file, bool is_whole)
{
    const struct inode *inode = disk_find(paths[file], false);
    uint64_t size =
        inode && (is_whole || !one_in(10)) ? inode->cached.size : random_below(2 * BLOCK_BYTES);
    uint64_t offset = is_whole || one_in(2) ? 0 : random_below(size + 1);
    return (struct dio_read){DIO_FETCH_BYTES, paths[file], offset, size - offset};
}

/* A client reads what it has closed. Of others' files, it reads what they know to be saved. */
static bool start_read(struct application *application, struct reader *reader)
{
    size_t index = index_of(application);
    struct agenda *agenda = &agendas[index];
    if (agenda->reads == 0 || !one_in(16))
        return false;
    size_t file = index == AUDITOR ? agenda->reads - 1
                  : one_in(3)      ? random_below(writer_count * NAMES)
                                   : last_closed;
    struct dio_read read = choose_range(file, index == AUDITOR);
    bool has_more_to_write =
        agenda->streams > 0 || dio_client_unfinished_streams(application->core);
    if (index != AUDITOR && !dio_client_has_claim(application->core) && one_in(4))
        read = (struct dio_read){DIO_FETCH_CLAIM, paths[file]};
    else if (has_more_to_write && !disk_find(paths[file], false) && !one_in(8))
        return false;
    agenda->reads--;
    reader->file = file;
    reader->versions_known = file / NAMES == index ? histories[file].count : histories[file].saved;
    reader_start(application, reader, read);
    return true;
}

static bool step_application(struct application *application)
{
    if (world.is_local && !world.is_at_peace && one_in(1000) &&
        dio_client_unfinished_streams(application->core) > 0) {
        application_kill(application);
        return true;
    }
    struct thread *thread = &application->threads[random_below(THREADS)];
    struct reader *reader = &application->readers[random_below(READERS)];
    bool moved =
        thread->stream ? writer_step(application, thread) : open_stream(application, thread);
    moved |= reader->reading ? reader_step(application, reader) : start_read(application, reader);
    return moved;
}

static bool is_at_work(const struct application *application)
{
    const struct agenda *agenda = &agendas[index_of(application)];
    return application->core &&
           (agenda->streams + agenda->reads > 0 || !readers_are_idle(application) ||
            dio_client_unfinished_streams(application->core) > 0);
}

static bool step(void)
{
    bool any = false;
    for (size_t i = 0; i < APPLICATIONS; i++)
        any |= is_at_work(&world.applications[i]);
    return any;
}

static void launch(uint32_t index, struct agenda agenda)
{
    agendas[index] = agenda;
    application_start(&world.applications[index],
                      (struct dio_client_config){.run = 1, .rank = index, .ranks = APPLICATIONS});
}

static void start(void)
{
    memset(histories, 0, sizeof histories);
    last_closed = 0;
    writer_count = 1 + random_below(WRITERS_MAX);
    for (uint32_t i = 0; i < writer_count; i++)
        launch(i, (struct agenda){1 + random_below(STREAMS_MAX), random_below(READS_MAX + 1)});
}

static void start_audit(void)
{
    launch(AUDITOR, (struct agenda){.reads = writer_count * NAMES});
}

const struct program plain_files = {
    .writes_per_stream = 6,
    .streams_per_abort = 8,
    .start = start,
    .step = step,
    .crash = application_kill,
    .start_audit = start_audit,
    .conclude = inspect_disk,
    .step_application = step_application,
    .closed = closed,
    .committed = committed,
    .outlived = outlived,
    .answered = answered,
    .inspect_disk = inspect_disk,
};

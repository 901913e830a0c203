#include "copy/transfer.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "copy/comparison.h"
#include "core/client_direct.h"

#include <stdlib.h>
#include <string.h>

#define REST_NS (100 * DIO_MILLISECOND_NS)
#define QUIET_WAIT_NS DIO_SECOND_NS

/* A smaller file is sent again sooner than its partial file is looked for. */
#define RESUMABLE_MIN_BYTES (4 * DIO_MIB)

enum {
    ATTEMPTS_MAX = 3,
    /* As many can be asked about as are being committed. */
    TRANSFERS_MAX = 2 * DIO_ANNOUNCED_STREAMS_MAX,
};

struct transfer {
    struct dio_list in_step;
    const char *path, *name;
    const struct tree_entry *parent; /* or NULL */
    unsigned attempts;
    uint64_t busy_since_ns, rest_until_ns;
    bool told_of_wait;
    bool was_sent; /* though it is yet to be seen whose bytes have the name */

    struct source *source;
    struct dio_writer writer;
    struct comparison comparison;
    struct dio_read update;
    struct dio_client_stream *stream; /* until it is closed */
    uint64_t kept_bytes, lent_end;
};

struct source *transfer_source(void *owner)
{
    return ((struct transfer *)owner)->source;
}

static void end(struct transfers *transfers, struct transfer *transfer)
{
    if (transfer->source)
        transfers->progress->done_bytes +=
            transfer->source->size_bytes - transfer->source->counted_bytes;
    source_release(transfer->source);
    dio_list_remove(&transfer->in_step);
    free(transfer);
    transfers->count--;
}

static void fail(struct transfers *transfers, struct transfer *transfer, const char *reason)
{
    progress_fail(transfers->progress, transfer->path, reason);
    end(transfers, transfer);
}

static void succeed(struct transfers *transfers, struct transfer *transfer)
{
    struct progress *progress = transfers->progress;
    if (transfer->was_sent) {
        progress->sent_files++;
        progress->resumed_files += transfer->kept_bytes > 0;
        progress->resumed_bytes += transfer->kept_bytes;
    } else {
        progress->skipped_files++;
        progress->skipped_bytes += transfer->source->size_bytes;
    }
    end(transfers, transfer);
}

static bool is_resumable(const struct transfer *transfer)
{
    return transfer->source->size_bytes >= RESUMABLE_MIN_BYTES;
}

static void ask(struct transfers *transfers, struct transfer *transfer)
{
    dio_client_start_read(transfers->client,
                          comparison_ask(&transfer->comparison, transfer->source), dio_now_ns());
    dio_list_move_to_end(&transfers->asking, &transfer->in_step);
}

/* After a failed attempt no partial file is asked for, so that two copies cannot take one from each
 * other for ever. */
static void attempt(struct transfers *transfers, struct transfer *transfer)
{
    if (transfer->source) {
        transfers->progress->done_bytes -= transfer->source->counted_bytes;
        transfer->source->counted_bytes =
            transfer->source->size_bytes; /* nothing more of it counts */
    }
    source_release(transfer->source);
    if (transfer->attempts++ > 0)
        origins_forget(&transfers->origins);
    transfer->source = source_open(&transfers->origins, transfer->path);
    if (!transfer->source) {
        fail(transfers, transfer, dio_error_text());
        return;
    }
    transfer->writer = origin_writer_at(&transfer->source->origin, transfer->name);
    comparison_start(&transfer->comparison, transfer->name, transfer->writer,
                     is_resumable(transfer) && transfer->attempts == 1);
    ask(transfers, transfer);
}

static void begin(struct transfers *transfers, const struct found_file *found)
{
    size_t path_bytes = strlen(found->path) + 1, name_bytes = strlen(found->name) + 1;
    struct transfer *transfer = dio_must_allocate(sizeof *transfer + path_bytes + name_bytes);
    char *texts = (char *)(transfer + 1);
    transfer->path = memcpy(texts, found->path, path_bytes);
    transfer->name = memcpy(texts + path_bytes, found->name, name_bytes);
    dio_list_init(&transfer->in_step);
    transfers->count++;
    transfer->parent = tree_parent(&transfers->tree, found);
    dio_list_move_to_end(&transfers->homeless, &transfer->in_step);
}

static void start_those_with_a_directory(struct transfers *transfers)
{
    dio_list_each (transfer, &transfers->homeless, struct transfer, in_step) {
        if (!transfer->parent || transfer->parent->state == ENTRY_MADE)
            attempt(transfers, transfer);
        else if (transfer->parent->state == ENTRY_FAILED)
            fail(transfers, transfer, "its directory could not be made");
    }
}

/* The writer may be this very command, killed so lately that the receiver has yet to notice. */
static bool waits_for_other_writer(struct transfers *transfers, struct transfer *transfer)
{
    uint64_t now_ns = dio_now_ns();
    if (!transfer->busy_since_ns)
        transfer->busy_since_ns = now_ns;
    if (now_ns - transfer->busy_since_ns >= transfers->patience_ns)
        return false;
    if (now_ns - transfer->busy_since_ns >= QUIET_WAIT_NS && !transfer->told_of_wait) {
        progress_say(transfers->progress, "%s: waiting for another copy of it", transfer->path);
        transfer->told_of_wait = true;
    }
    transfer->rest_until_ns = now_ns + REST_NS;
    dio_list_move_to_end(&transfers->resting, &transfer->in_step);
    return true;
}

/* A step has too many parts for a line each. */
static void leave_out(struct transfers *transfers, struct transfer *transfer)
{
    if (transfer->writer.rank == 0)
        progress_say(transfers->progress,
                     "%s: left out, with its step: the receiver's --keep would remove it at once",
                     transfer->path);
    transfers->progress->left_out++;
    end(transfers, transfer);
}

/* On the comparer's thread. What is kept of a part is verified here, where no link waits for it. */
static void compare(void *done, struct dio_list *task)
{
    struct transfer *transfer = DIO_CONTAINER(task, struct transfer, in_step);
    struct comparison *comparison = &transfer->comparison;
    comparison_hear(comparison, transfer->source);
    if (comparison->stage == COMPARED && !comparison->has_whole)
        source_verify(transfer->source, comparison->same_bytes);
    dio_queue_push(done, task);
}

/* A part that seems damaged may have been committed anew since its step was surveyed. */
static bool has_changed(struct transfers *transfers, const struct transfer *transfer)
{
    const struct source *source = transfer->source;
    if (source->error != SOURCE_DAMAGED)
        return source->error == SOURCE_CHANGED;
    struct origin now;
    origins_forget(&transfers->origins);
    int error = origins_find(&transfers->origins, transfer->path, &now);
    free(now.checksums);
    return !error && now.version && now.version != source->origin.version;
}

static void retry_or_fail(struct transfers *transfers, struct transfer *transfer, int error,
                          const char *reason)
{
    int source_error = transfer->source->error;
    bool lost_partial = !source_error && (error == -EBUSY || error == -ENOENT || error == -EEXIST);
    if (transfer->attempts < ATTEMPTS_MAX && (lost_partial || has_changed(transfers, transfer))) {
        progress_say(transfers->progress, "%s: starting over: %s", transfer->path,
                     lost_partial ? reason : "it changed while it was being read");
        attempt(transfers, transfer);
    } else {
        fail(transfers, transfer, source_error ? source_explain(transfer->source) : reason);
    }
}

static void update_metadata(struct transfers *transfers, struct transfer *transfer)
{
    transfer->update = (struct dio_read){DIO_FETCH_SET_METADATA, transfer->name,
                                         .version = transfer->comparison.whole_version,
                                         .metadata = transfer->source->metadata};
    dio_client_start_read(transfers->client, &transfer->update, dio_now_ns());
    dio_list_move_to_end(&transfers->updating, &transfer->in_step);
}

static void hear_update(struct transfers *transfers, struct transfer *transfer)
{
    struct dio_outcome outcome = dio_read_outcome(&transfer->update);
    char *reason = transfer->update.reason;
    transfers->timed_out |= outcome.timed_out;
    if (outcome.timed_out)
        dio_list_move_to_end(&transfers->sending, &transfer->in_step);
    else if (outcome.error)
        retry_or_fail(transfers, transfer, outcome.error, outcome.reason);
    else
        succeed(transfers, transfer);
    free(reason);
}

static void hear_comparison(struct transfers *transfers, struct transfer *transfer)
{
    if (transfer->source->error)
        retry_or_fail(transfers, transfer, 0, NULL);
    else if (transfer->comparison.stage != COMPARED)
        ask(transfers, transfer);
    else if (transfer->comparison.has_whole)
        update_metadata(transfers, transfer);
    else
        dio_list_move_to_end(&transfers->lending, &transfer->in_step);
}

/* Whatever else keeps the receiver from answering, sending the file will cure it or tell of it. */
static void hear_answer(struct transfers *transfers, struct transfer *transfer)
{
    struct comparison *comparison = &transfer->comparison;
    struct dio_outcome outcome = dio_read_outcome(&comparison->question);
    free(comparison->question.reason);
    transfers->timed_out |= outcome.timed_out;
    if (outcome.error == -EBUSY && comparison->stage == COMPARING_PARTIAL &&
        waits_for_other_writer(transfers, transfer))
        return;
    if (outcome.error == DIO_ERROR_EXPIRED) {
        leave_out(transfers, transfer);
    } else if (outcome.error && !comparison->has_partial) {
        comparison_hear(comparison, transfer->source);
        hear_comparison(transfers, transfer);
    } else {
        dio_list_remove(&transfer->in_step);
        dio_thread_pool_submit(transfers->comparer, &transfer->in_step);
    }
}

static void open_stream(struct transfers *transfers, struct transfer *transfer)
{
    int error = dio_client_open(transfers->client, transfer->name, &transfer->stream);
    if (error) {
        dio_fail(error, "cannot open a stream: %s", dio_strerror(error));
        dio_die(1);
    }
    const struct comparison *comparison = &transfer->comparison;
    struct dio_direct_start start = {
        .owner = transfer,
        .is_resumable = is_resumable(transfer),
        .metadata = transfer->source->metadata,
        .writer = transfer->writer,
        .partial = comparison->has_partial ? &comparison->partial : NULL,
        .same_bytes = comparison->same_bytes,
    };
    transfer->kept_bytes = dio_client_start_direct(transfers->client, transfer->stream, &start);
    transfer->lent_end = transfer->source->counted_bytes = transfer->kept_bytes;
    transfers->progress->done_bytes += transfer->kept_bytes;
}

/* Returns false if the core has no room for more ranges now. Other errors come as the result. */
static bool lend(struct transfers *transfers, struct transfer *transfer)
{
    struct dio_client *client = transfers->client;
    struct source *source = transfer->source;
    uint64_t now_ns = dio_now_ns();
    if (!transfer->stream)
        open_stream(transfers, transfer);
    int error = dio_client_resize(client, transfer->stream, source->size_bytes, now_ns);
    while (!error && transfer->lent_end < source->size_bytes) {
        struct dio_range data = source_next_data(source, transfer->lent_end);
        if (data.start < data.end)
            error = dio_client_lend(client, transfer->stream, data.start, data.end - data.start,
                                    source, now_ns);
        if (error == -EAGAIN && !dio_client_outcome(client, transfer->stream).error)
            return false;
        transfer->lent_end = data.end;
    }
    dio_client_close(client, transfer->stream, now_ns);
    transfer->stream = NULL;
    dio_list_move_to_end(&transfers->sending, &transfer->in_step);
    return true;
}

void transfers_conclude(struct transfers *transfers, const struct dio_outcome *outcome)
{
    struct transfer *transfer = outcome->owner;
    transfers->timed_out |= outcome->timed_out;
    if (outcome->timed_out)
        return;
    transfer->was_sent = outcome->error == 0;
    if (outcome->error)
        retry_or_fail(transfers, transfer, outcome->error, outcome->reason);
    else if (outcome->in_doubt)
        attempt(transfers, transfer);
    else
        succeed(transfers, transfer);
}

static struct transfer *first_of(const struct dio_list *step)
{
    return dio_list_first(step, struct transfer, in_step);
}

static void walk_on(struct transfers *transfers)
{
    do {
        struct found_file found;
        while (!transfers->walked && transfers_under_way(transfers) < transfers->count_max) {
            transfers->walked = !walk_next(transfers->walk, &found);
            if (!transfers->walked && S_ISREG(found.status->st_mode))
                begin(transfers, &found);
            else if (!transfers->walked)
                tree_add(&transfers->tree, &found);
        }
        tree_advance(&transfers->tree);
        start_those_with_a_directory(transfers);
    } while (!transfers->walked && transfers_under_way(transfers) < transfers->count_max);
    if (transfers->walked && transfers->count == 0)
        tree_finish(&transfers->tree, transfers->count_max);
    transfers->timed_out |= transfers->tree.timed_out;
}

uint64_t transfers_advance(struct transfers *transfers)
{
    struct transfer *transfer;
    while ((transfer = first_of(&transfers->asking)) &&
           transfer->comparison.question.stage == DIO_READ_FINISHED)
        hear_answer(transfers, transfer);
    struct dio_list compared;
    dio_list_init(&compared);
    dio_queue_take_all(&transfers->compared, &compared);
    dio_list_each (done, &compared, struct transfer, in_step)
        hear_comparison(transfers, done);
    while ((transfer = first_of(&transfers->lending)) && lend(transfers, transfer))
        continue;
    while ((transfer = first_of(&transfers->updating)) &&
           transfer->update.stage == DIO_READ_FINISHED)
        hear_update(transfers, transfer);
    walk_on(transfers);
    while ((transfer = first_of(&transfers->resting)) && transfer->rest_until_ns <= dio_now_ns())
        ask(transfers, transfer);
    return transfer ? transfer->rest_until_ns : DIO_NEVER;
}

void transfers_open(struct transfers *transfers, int event)
{
    struct dio_list *steps[] = {&transfers->homeless, &transfers->asking,   &transfers->resting,
                                &transfers->lending,  &transfers->updating, &transfers->sending};
    for (size_t i = 0; i < DIO_COUNT(steps); i++)
        dio_list_init(steps[i]);
    transfers->count_max = dio_min(TRANSFERS_MAX, dio_descriptor_limit() / 2);
    tree_open(&transfers->tree, transfers->client, transfers->progress);
    dio_queue_init(&transfers->compared, event);
    transfers->comparer = dio_must_create_thread_pool("compare", 1, compare, &transfers->compared);
}

void transfers_close(struct transfers *transfers)
{
    dio_thread_pool_destroy(transfers->comparer);
    origins_forget(&transfers->origins);
    tree_close(&transfers->tree);
}

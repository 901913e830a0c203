#include "copy/transfer.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "core/client_direct.h"
#include "store/digest.h"

#include <stdlib.h>
#include <string.h>

#define REST_NS (100 * DIO_MILLISECOND_NS)
#define QUIET_WAIT_NS DIO_SECOND_NS

/* A smaller file is sent again sooner than its partial file is looked for. */
#define RESUMABLE_MIN_BYTES (4 * DIO_MIB)

enum {
    ATTEMPTS_MAX = 3,
    /* As many can be asked about as are being committed. */
    ERRANDS_MAX = 2 * DIO_ANNOUNCED_STREAMS_MAX,
};

/* What the receiver holds, and whether the source begins with it. */
struct holding {
    struct dio_read question;
    bool exists, matches;
};

struct errand {
    struct dio_list in_step;
    const char *path, *name;
    const struct tree_entry *parent; /* or NULL */
    unsigned attempts;
    uint64_t busy_since_ns, rest_until_ns;
    bool told_of_wait;
    bool was_sent; /* though it is yet to be seen whose bytes have the name */

    struct source *source;
    struct holding whole, partial;
    struct dio_read update;
    struct dio_client_stream *stream; /* until it is closed */
    uint64_t kept_bytes, lent_end;
};

struct source *errand_source(void *owner)
{
    return ((struct errand *)owner)->source;
}

static void end(struct errands *errands, struct errand *errand)
{
    if (errand->source)
        errands->progress->done_bytes += errand->source->size_bytes - errand->source->counted_bytes;
    source_release(errand->source);
    dio_list_remove(&errand->in_step);
    free(errand);
    errands->count--;
}

static void fail(struct errands *errands, struct errand *errand, const char *reason)
{
    progress_fail(errands->progress, errand->path, reason);
    end(errands, errand);
}

static void succeed(struct errands *errands, struct errand *errand)
{
    struct progress *progress = errands->progress;
    if (errand->was_sent) {
        progress->sent_files++;
        progress->resumed_files += errand->kept_bytes > 0;
        progress->resumed_bytes += errand->kept_bytes;
    } else {
        progress->skipped_files++;
        progress->skipped_bytes += errand->source->size_bytes;
    }
    end(errands, errand);
}

static bool is_resumable(const struct errand *errand)
{
    return errand->source->size_bytes >= RESUMABLE_MIN_BYTES;
}

static void ask_about(struct errands *errands, struct errand *errand, struct holding *holding,
                      enum dio_fetch_kind kind)
{
    holding->question =
        (struct dio_read){kind, errand->name, .at_most = errand->source->size_bytes};
    dio_client_start_read(errands->client, &holding->question, dio_now_ns());
}

/* After a failed attempt no partial file is asked for, so that two copies cannot take one from each
 * other for ever. */
static void ask(struct errands *errands, struct errand *errand)
{
    errand->whole = errand->partial = (struct holding){.question.stage = DIO_READ_FINISHED};
    if (is_resumable(errand) && errand->attempts == 1)
        ask_about(errands, errand, &errand->partial, DIO_FETCH_PARTIAL);
    ask_about(errands, errand, &errand->whole, DIO_FETCH_DIGEST);
    dio_list_move_to_end(&errands->asking, &errand->in_step);
}

static void attempt(struct errands *errands, struct errand *errand)
{
    if (errand->source) {
        errands->progress->done_bytes -= errand->source->counted_bytes;
        errand->source->counted_bytes = errand->source->size_bytes; /* nothing more of it counts */
    }
    source_release(errand->source);
    errand->attempts++;
    errand->source = source_open(errand->path);
    if (errand->source)
        ask(errands, errand);
    else
        fail(errands, errand, dio_error_text());
}

static void begin(struct errands *errands, const struct found_file *found)
{
    size_t path_bytes = strlen(found->path) + 1, name_bytes = strlen(found->name) + 1;
    struct errand *errand = dio_must_allocate(sizeof *errand + path_bytes + name_bytes);
    char *texts = (char *)(errand + 1);
    errand->path = memcpy(texts, found->path, path_bytes);
    errand->name = memcpy(texts + path_bytes, found->name, name_bytes);
    dio_list_init(&errand->in_step);
    errands->count++;
    errand->parent = tree_parent(&errands->tree, found);
    dio_list_move_to_end(&errands->homeless, &errand->in_step);
}

static void start_those_with_a_directory(struct errands *errands)
{
    dio_list_each (errand, &errands->homeless, struct errand, in_step) {
        if (!errand->parent || errand->parent->state == ENTRY_MADE)
            attempt(errands, errand);
        else if (errand->parent->state == ENTRY_FAILED)
            fail(errands, errand, "its directory could not be made");
    }
}

/* Whatever else keeps the receiver from answering, sending the file will cure it or tell of it. */
static int take_answer(struct errands *errands, struct holding *holding)
{
    struct dio_outcome outcome = dio_read_outcome(&holding->question);
    holding->exists = outcome.name && outcome.error == 0;
    errands->timed_out |= outcome.timed_out;
    free(holding->question.reason);
    return outcome.error;
}

/* The writer may be this very command, killed so lately that the receiver has yet to notice. */
static bool waits_for_other_writer(struct errands *errands, struct errand *errand)
{
    uint64_t now_ns = dio_now_ns();
    if (!errand->busy_since_ns)
        errand->busy_since_ns = now_ns;
    if (now_ns - errand->busy_since_ns >= errands->patience_ns)
        return false;
    if (now_ns - errand->busy_since_ns >= QUIET_WAIT_NS && !errand->told_of_wait) {
        progress_say(errands->progress, "%s: waiting for another copy of it", errand->path);
        errand->told_of_wait = true;
    }
    errand->rest_until_ns = now_ns + REST_NS;
    dio_list_move_to_end(&errands->resting, &errand->in_step);
    return true;
}

static void hear_answers(struct errands *errands, struct errand *errand)
{
    take_answer(errands, &errand->whole);
    if (take_answer(errands, &errand->partial) == -EBUSY && waits_for_other_writer(errands, errand))
        return;
    errand->whole.exists &= errand->whole.question.answer.size_bytes == errand->source->size_bytes;
    if (errand->whole.exists || errand->partial.exists) {
        dio_list_remove(&errand->in_step);
        worker_post(&errands->comparer, &errand->in_step);
    } else {
        dio_list_move_to_end(&errands->lending, &errand->in_step);
    }
}

static bool begins_with(struct source *source, const struct holding *holding)
{
    const struct dio_fetched *held = &holding->question.answer;
    atomic_uint_fast64_t chunks = 0;
    uint64_t digest;
    return holding->exists && held->size_bytes <= source->size_bytes &&
           dio_digest_file(source->fd, held->size_bytes, &chunks, &digest) == 0 &&
           digest == held->checksum && source_confirm(source) == 0;
}

/* On the comparer's thread. */
static void compare(struct dio_list *chore)
{
    struct errand *errand = DIO_CONTAINER(chore, struct errand, in_step);
    errand->whole.matches = begins_with(errand->source, &errand->whole);
    if (!errand->whole.matches)
        errand->partial.matches = begins_with(errand->source, &errand->partial);
}

static void retry_or_fail(struct errands *errands, struct errand *errand, int error,
                          const char *reason)
{
    int source_error = errand->source->error;
    bool lost_partial = !source_error && (error == -EBUSY || error == -ENOENT || error == -EEXIST);
    if ((source_error == SOURCE_CHANGED || lost_partial) && errand->attempts < ATTEMPTS_MAX) {
        progress_say(errands->progress, "%s: starting over: %s", errand->path,
                     lost_partial ? reason : "it changed while it was being read");
        attempt(errands, errand);
    } else if (source_error == SOURCE_CHANGED) {
        fail(errands, errand, "it keeps changing while it is being read");
    } else {
        fail(errands, errand, source_error ? dio_strerror(source_error) : reason);
    }
}

static void update_metadata(struct errands *errands, struct errand *errand)
{
    errand->update = (struct dio_read){DIO_FETCH_SET_METADATA, errand->name,
                                       .version = errand->whole.question.answer.version,
                                       .metadata = errand->source->metadata};
    dio_client_start_read(errands->client, &errand->update, dio_now_ns());
    dio_list_move_to_end(&errands->updating, &errand->in_step);
}

static void hear_update(struct errands *errands, struct errand *errand)
{
    struct dio_outcome outcome = dio_read_outcome(&errand->update);
    char *reason = errand->update.reason;
    errands->timed_out |= outcome.timed_out;
    if (outcome.timed_out)
        dio_list_move_to_end(&errands->sending, &errand->in_step);
    else if (outcome.error)
        retry_or_fail(errands, errand, outcome.error, outcome.reason);
    else
        succeed(errands, errand);
    free(reason);
}

static void hear_comparison(struct errands *errands, struct errand *errand)
{
    if (errand->whole.matches)
        update_metadata(errands, errand);
    else if (errand->source->error)
        retry_or_fail(errands, errand, 0, NULL);
    else
        dio_list_move_to_end(&errands->lending, &errand->in_step);
}

static void open_stream(struct errands *errands, struct errand *errand)
{
    int error = dio_client_open(errands->client, errand->name, &errand->stream);
    if (error) {
        dio_fail(error, "cannot open a stream: %s", dio_strerror(error));
        dio_die(1);
    }
    const struct holding *partial = &errand->partial;
    struct dio_direct_start start = {errand, is_resumable(errand), errand->source->metadata,
                                     partial->exists ? &partial->question.answer : NULL,
                                     partial->matches};
    errand->kept_bytes = dio_client_start_direct(errands->client, errand->stream, &start);
    errand->lent_end = errand->source->counted_bytes = errand->kept_bytes;
    errands->progress->done_bytes += errand->kept_bytes;
}

/* Returns false if the core has no room for more ranges now. Other errors come as the result. */
static bool lend(struct errands *errands, struct errand *errand)
{
    struct dio_client *client = errands->client;
    struct source *source = errand->source;
    uint64_t now_ns = dio_now_ns();
    if (!errand->stream)
        open_stream(errands, errand);
    int error = dio_client_resize(client, errand->stream, source->size_bytes, now_ns);
    while (!error && errand->lent_end < source->size_bytes) {
        struct dio_range data = source_next_data(source, errand->lent_end);
        if (data.start < data.end)
            error = dio_client_lend(client, errand->stream, data.start, data.end - data.start,
                                    source, now_ns);
        if (error == -EAGAIN && !dio_client_outcome(client, errand->stream).error)
            return false;
        errand->lent_end = data.end;
    }
    dio_client_close(client, errand->stream, now_ns);
    errand->stream = NULL;
    dio_list_move_to_end(&errands->sending, &errand->in_step);
    return true;
}

void errands_conclude(struct errands *errands, const struct dio_outcome *outcome)
{
    struct errand *errand = outcome->owner;
    errands->timed_out |= outcome->timed_out;
    if (outcome->timed_out)
        return;
    errand->was_sent = outcome->error == 0;
    if (outcome->error)
        retry_or_fail(errands, errand, outcome->error, outcome->reason);
    else if (outcome->in_doubt)
        attempt(errands, errand);
    else
        succeed(errands, errand);
}

static bool has_answers(const struct errand *errand)
{
    return errand->whole.question.stage == DIO_READ_FINISHED &&
           errand->partial.question.stage == DIO_READ_FINISHED;
}

static struct errand *first_of(const struct dio_list *step)
{
    return dio_list_first(step, struct errand, in_step);
}

static void walk_on(struct errands *errands)
{
    do {
        struct found_file found;
        while (!errands->walked && errands_under_way(errands) < errands->count_max) {
            errands->walked = !walk_next(errands->walk, &found);
            if (!errands->walked && S_ISREG(found.status->st_mode))
                begin(errands, &found);
            else if (!errands->walked)
                tree_add(&errands->tree, &found);
        }
        tree_advance(&errands->tree);
        start_those_with_a_directory(errands);
    } while (!errands->walked && errands_under_way(errands) < errands->count_max);
    if (errands->walked && errands->count == 0)
        tree_finish(&errands->tree, errands->count_max);
    errands->timed_out |= errands->tree.timed_out;
}

uint64_t errands_advance(struct errands *errands)
{
    struct errand *errand;
    while ((errand = first_of(&errands->asking)) && has_answers(errand))
        hear_answers(errands, errand);
    struct dio_list compared;
    dio_list_init(&compared);
    worker_collect(&errands->comparer, &compared);
    dio_list_each (done, &compared, struct errand, in_step)
        hear_comparison(errands, done);
    while ((errand = first_of(&errands->lending)) && lend(errands, errand))
        continue;
    while ((errand = first_of(&errands->updating)) && errand->update.stage == DIO_READ_FINISHED)
        hear_update(errands, errand);
    walk_on(errands);
    while ((errand = first_of(&errands->resting)) && errand->rest_until_ns <= dio_now_ns())
        ask(errands, errand);
    return errand ? errand->rest_until_ns : DIO_NEVER;
}

void errands_open(struct errands *errands, int bell)
{
    struct dio_list *steps[] = {&errands->homeless, &errands->asking,   &errands->resting,
                                &errands->lending,  &errands->updating, &errands->sending};
    for (size_t i = 0; i < DIO_COUNT(steps); i++)
        dio_list_init(steps[i]);
    errands->count_max = dio_min(ERRANDS_MAX, dio_descriptor_limit() / 2);
    tree_open(&errands->tree, errands->client, errands->progress);
    worker_start(&errands->comparer, "compare", compare, bell);
}

void errands_close(struct errands *errands)
{
    worker_stop(&errands->comparer);
    tree_close(&errands->tree);
}

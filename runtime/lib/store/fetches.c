/* Requests for an answer, on the threads that find it. */
#include "base/error.h"
#include "core/follow.h"
#include "core/name.h"
#include "store/claims.h"
#include "store/copied_steps.h"
#include "store/cursors.h"
#include "store/explain.h"
#include "store/latest.h"
#include "store/locate.h"
#include "store/metadata.h"
#include "store/pins.h"
#include "store/reader.h"
#include "store/resume_probe.h"
#include "store/runs.h"
#include "store/store_private.h"

struct fetch {
    struct dio_list in_link, in_pool;
    struct dio_store *store;
    struct dio_store_link *link;
    struct dio_payload *payload; /* or NULL */
    struct dio_hold *hold;       /* for a claim, and for joining a run */
    struct dio_message request;
    struct dio_fetched answer;
    struct dio_waiter waiter; /* for the next step */
    bool has_waited;
    char text[];
};

/* Answering. */

static bool is_busy_with(void *context, struct dio_stream_id stream)
{
    struct dio_store *store = context;
    pthread_mutex_lock(&store->lock);
    bool busy = dio_destination_is_busy_with(store->core, stream);
    pthread_mutex_unlock(&store->lock);
    return busy;
}

static int find_step(struct dio_generation *generation, struct fetch *self)
{
    struct dio_catalog *catalog = &generation->directory.catalog;
    const struct dio_fetch *asked = &self->request.fetch;
    struct dio_step step;
    int error;
    if (asked->run && generation->pins)
        error = dio_pinned_latest_step(generation->pins, self->text, asked->at_most, asked->run,
                                       asked->writer.writers, &step);
    else
        error = dio_latest_step(catalog, self->text, asked->at_most, &step);
    if (!error) {
        self->answer.step = step.number;
        self->answer.writers = step.first.writer.writers;
    }
    return error;
}

static int read_from(struct dio_generation *generation, struct fetch *self)
{
    struct dio_directory *directory = &generation->directory;
    const struct dio_fetch *asked = &self->request.fetch;
    directory->catalog.progress++;
    switch (asked->kind) {
    case DIO_FETCH_LATEST_STEP:
        return find_step(generation, self);
    case DIO_FETCH_LOCATE:
        return dio_locate(&directory->catalog, self->text, asked, self->payload->bytes,
                          &self->answer);
    case DIO_FETCH_DIGEST:
        return dio_digest_committed(directory, &self->request, &self->answer);
    default:
        return dio_reader_fetch(&directory->catalog, self->text, asked,
                                self->payload ? self->payload->bytes : NULL, &self->answer);
    }
}

/* Which would be taken for "no checkpoint". */
static int unless_absent(int error)
{
    return error == -ENOENT ? -EIO : error;
}

/* Each read goes by the destination's path, and so fails if that leads elsewhere now. Only then is
 * it followed. The later pieces of a read are tied to the first by its version. */
static int serve_read(struct fetch *self)
{
    struct dio_generation *seen = dio_generation_enter(self->store->generations), *now = NULL;
    int error = read_from(seen, self);
    if (error && !(self->request.fetch.kind == DIO_FETCH_BYTES && self->request.fetch.version)) {
        int path_error = dio_store_follow(self->store, false, &now);
        error = path_error ? unless_absent(path_error) : now == seen ? error : read_from(now, self);
        dio_generation_leave(now);
    }
    dio_generation_leave(seen);
    return error;
}

/* Any other trouble is for the run's streams to report. */
static int join_run(struct dio_generation *generation, const struct fetch *self)
{
    const struct dio_fetch *asked = &self->request.fetch;
    struct dio_entrant entrant = {asked->run, asked->rank == 0 ? self->request.stream.client : 0,
                                  asked->at_most, DIO_ENTER_ANYWAY};
    int error = dio_hold_enter(self->hold, generation, self->text, entrant, &(uint64_t){0});
    return error == DIO_ERROR_RIVAL_RUN ? dio_fail(-EBUSY, "%s", dio_explain_tenure(error)) : 0;
}

static int end_run(struct dio_directory *directory, const struct fetch *self)
{
    int error = dio_runs_end(&directory->catalog, self->text, self->request.stream.client,
                             self->request.fetch.at_most);
    return error ? dio_fail(error, "cannot mark the run's end: %s", dio_strerror(error)) : 0;
}

static int change(struct dio_generation *generation, struct fetch *self)
{
    struct dio_directory *directory = &generation->directory;
    const struct dio_message *request = &self->request;
    if (directory->refusal)
        return dio_fail(directory->refusal, "cannot write in %s: %s", directory->path,
                        dio_strerror(directory->refusal));
    switch (request->fetch.kind) {
    case DIO_FETCH_JOIN_RUN:
        return join_run(generation, self);
    case DIO_FETCH_END_RUN:
        return end_run(directory, self);
    case DIO_FETCH_PARTIAL:
        return dio_digest_partial(directory, request, is_busy_with, self->store, &self->answer);
    case DIO_FETCH_MAKE_DIRECTORY:
        return dio_make_directory(directory, request);
    case DIO_FETCH_MAKE_LINK:
        return dio_make_link(directory, request);
    default:
        self->answer.version = request->fetch.version;
        return dio_copy_set_metadata(directory, generation->steward, request);
    }
}

static int take_claim(struct fetch *self)
{
    const struct dio_message *request = &self->request;
    return dio_claims_take(self->store->claims, &self->link->claims, request->stream.client,
                           request->fetch.run, request->fetch.rank);
}

/* A claim is made again whenever the client or the link is, and the hold with it. */
static int serve_writer(struct fetch *self)
{
    struct dio_generation *generation;
    bool is_claim = self->request.fetch.kind == DIO_FETCH_CLAIM;
    int error = unless_absent(dio_store_follow(self->store, true, &generation));
    if (!error)
        error = is_claim ? take_claim(self) : change(generation, self);
    if (!error && is_claim && !generation->directory.refusal)
        dio_hold_announce(self->hold, generation);
    dio_generation_leave(generation);
    return error;
}

/* Where nothing can be written, nothing is held. */
static void move_cursor(struct fetch *self)
{
    const struct dio_message *request = &self->request;
    struct dio_generation *generation = dio_generation_enter(self->store->generations);
    if (generation->cursors && request->fetch.kind == DIO_FETCH_UNFOLLOW)
        dio_cursors_drop(generation->cursors, request->stream.client);
    else if (generation->cursors)
        dio_cursors_move(generation->cursors, request->stream.client, self->text,
                         dio_cursor_after(request->fetch.at_most));
    dio_generation_leave(generation);
    self->answer.next = DIO_NEXT_PENDING;
}

static bool is_about_cursor(enum dio_fetch_kind kind)
{
    return dio_moves_cursor(kind) || kind == DIO_FETCH_UNFOLLOW;
}

static bool is_for_writing(enum dio_fetch_kind kind)
{
    return kind == DIO_FETCH_CLAIM || kind == DIO_FETCH_JOIN_RUN || kind == DIO_FETCH_PARTIAL ||
           kind == DIO_FETCH_MAKE_DIRECTORY || kind == DIO_FETCH_MAKE_LINK ||
           kind == DIO_FETCH_SET_METADATA || kind == DIO_FETCH_END_RUN;
}

static int serve_discarding(struct fetch *self)
{
    enum dio_fetch_kind kind = self->request.fetch.kind;
    if (kind == DIO_FETCH_CLAIM)
        return take_claim(self);
    if (is_for_writing(kind) && kind != DIO_FETCH_PARTIAL)
        return 0;
    return dio_fail(-ENOENT, "the destination keeps nothing: it runs with --discard");
}

static int serve(struct fetch *self)
{
    enum dio_fetch_kind kind = self->request.fetch.kind;
    if (kind == DIO_FETCH_RELEASE) {
        dio_claims_release(self->store->claims, &self->link->claims, &self->request.stream.client);
        return 0;
    }
    if (!self->store->generations)
        return serve_discarding(self);
    if (kind != DIO_FETCH_CLAIM && kind != DIO_FETCH_MAKE_LINK && kind != DIO_FETCH_UNFOLLOW &&
        !dio_name_is_normal(self->text))
        return dio_fail(-EINVAL, "not a valid name");
    if (is_about_cursor(kind)) {
        move_cursor(self);
        return 0;
    }
    return is_for_writing(kind) ? serve_writer(self) : serve_read(self);
}

/* Queueing. A link whose answers are slow to leave has only so many of the threads. */

static bool changes_standing(const struct fetch *fetch)
{
    enum dio_fetch_kind kind = fetch->request.fetch.kind;
    return kind == DIO_FETCH_CLAIM || kind == DIO_FETCH_RELEASE ||
           (is_about_cursor(kind) && !fetch->has_waited);
}

/* What one client says of its claim and its cursors keeps its order. */
static bool must_wait(const struct fetch *fetch)
{
    if (!changes_standing(fetch))
        return false;
    dio_list_each (running, &fetch->link->running_fetches, struct fetch, in_link) {
        if (changes_standing(running) &&
            running->request.stream.client == fetch->request.stream.client)
            return true;
    }
    return false;
}

static void start_waiting(struct dio_store *store, struct dio_store_link *link)
{
    dio_list_each (fetch, &link->waiting_fetches, struct fetch, in_link) {
        if (link->fetches_running >= store->fetches_per_link)
            break;
        if (must_wait(fetch))
            continue;
        link->fetches_running++;
        dio_list_move_to_end(&link->running_fetches, &fetch->in_link);
        dio_thread_pool_submit(store->fetchers, &fetch->in_pool);
    }
}

/* In the order of the link's messages, as its streams' holds are taken. */
static void note_client(struct dio_store *store, struct fetch *fetch)
{
    const struct dio_fetch *asked = &fetch->request.fetch;
    uint64_t client = fetch->request.stream.client;
    if (asked->kind == DIO_FETCH_RELEASE)
        dio_holds_release(store->holds, fetch->link, &client);
    if (asked->kind != DIO_FETCH_CLAIM && asked->kind != DIO_FETCH_JOIN_RUN)
        return;
    dio_holds_note_client(store->holds, fetch->link, client, asked->run);
    fetch->hold = dio_hold_take(store->holds, asked->run);
}

void dio_store_queue_fetch(struct dio_store *store, struct dio_store_link *link,
                           const struct dio_message *request, struct dio_payload *payload)
{
    const char *text = request->text ? request->text : "";
    struct fetch *fetch = dio_must_allocate(sizeof *fetch + strlen(text) + 1);
    *fetch = (struct fetch){.store = store, link, payload, .request = *request};
    fetch->request.text = memcpy(fetch->text, text, strlen(text) + 1);
    dio_list_init(&fetch->in_link);
    dio_list_init(&fetch->in_pool);
    note_client(store, fetch);
    dio_list_move_to_end(&link->waiting_fetches, &fetch->in_link);
    start_waiting(store, link);
}

static void discard(struct dio_store *store, struct fetch *fetch)
{
    dio_hold_drop(&fetch->hold);
    free(fetch->waiter.reason);
    if (fetch->payload)
        dio_store_give_back(store, fetch->payload);
    dio_list_remove(&fetch->in_link);
    free(fetch);
}

void dio_store_drop_fetches(struct dio_store *store, struct dio_store_link *link)
{
    dio_list_each (fetch, &link->parked_fetches, struct fetch, in_link)
        dio_vigils_leave(&fetch->waiter);
    dio_list_move_all(&link->waiting_fetches, &link->parked_fetches);
    dio_list_each (fetch, &link->waiting_fetches, struct fetch, in_link)
        discard(store, fetch);
}

bool dio_store_link_reads(const struct dio_store_link *link)
{
    dio_list_each (fetch, &link->running_fetches, struct fetch, in_link) {
        if (!is_about_cursor(fetch->request.fetch.kind))
            return true;
    }
    return false;
}

/* A request for the next step gives up its thread while it waits, and takes another to answer. */
static void park(struct dio_store *store, struct fetch *fetch)
{
    fetch->waiter = (struct dio_waiter){fetch->text, &fetch->request.fetch};
    dio_list_move_to_end(&fetch->link->parked_fetches, &fetch->in_link);
    dio_vigils_join(store->vigils, &fetch->waiter);
}

void dio_store_resume_fetch(struct dio_store *store, struct dio_waiter *waiter)
{
    struct fetch *fetch = DIO_CONTAINER(waiter, struct fetch, waiter);
    fetch->has_waited = true;
    fetch->answer = waiter->answer;
    dio_list_move_to_end(&fetch->link->waiting_fetches, &fetch->in_link);
    start_waiting(store, fetch->link);
}

/* Closing a file is a call too, so it comes after the answer. */
static void close_spare_files(struct dio_store *store)
{
    if (!store->generations)
        return;
    struct dio_generation *current = dio_generation_enter(store->generations);
    dio_cache_trim(&current->directory.catalog.files);
    dio_generation_leave(current);
}

static void send_answer(struct fetch *fetch, const char *reason)
{
    struct dio_message answer = {DIO_FETCHED, fetch->request.stream, reason,
                                 .fetched = fetch->answer};
    if (dio_has_answer(&fetch->request.fetch))
        fetch->link->answer(fetch->link, &answer, fetch->payload ? fetch->payload->bytes : NULL);
}

/* Returns false if the answer has to be waited for. */
static bool try_to_answer(struct fetch *fetch)
{
    if (fetch->has_waited) {
        send_answer(fetch, fetch->waiter.reason);
        return true;
    }
    enum dio_fetch_kind kind = fetch->request.fetch.kind;
    int error = fetch->answer.failure.error = serve(fetch);
    if (!error && kind == DIO_FETCH_NEXT_STEP)
        return false;
    if (error && kind == DIO_FETCH_CLAIM) /* no release will follow */
        dio_holds_release(fetch->store->holds, fetch->link, &fetch->request.stream.client);
    send_answer(fetch, error ? dio_error_text() : NULL);
    return true;
}

void dio_store_run_fetch(void *context, struct dio_list *in_pool)
{
    struct dio_store *store = context;
    struct fetch *fetch = DIO_CONTAINER(in_pool, struct fetch, in_pool);
    struct dio_store_link *link = fetch->link;
    bool is_answered = try_to_answer(fetch);
    pthread_mutex_lock(&store->lock);
    link->progress += !dio_is_idle_answer(&fetch->answer);
    if (is_answered)
        discard(store, fetch);
    else
        park(store, fetch);
    link->fetches_running--;
    start_waiting(store, link);
    pthread_cond_broadcast(&store->work_ended);
    pthread_mutex_unlock(&store->lock);
    close_spare_files(store);
}

/* Requests for an answer, on the threads that find it. */
#include "base/error.h"
#include "core/name.h"
#include "store/claims.h"
#include "store/copied_steps.h"
#include "store/explain.h"
#include "store/latest.h"
#include "store/locate.h"
#include "store/metadata.h"
#include "store/pins.h"
#include "store/reader.h"
#include "store/resume_probe.h"
#include "store/store_private.h"

struct fetch {
    struct dio_list in_link, in_pool;
    struct dio_store *store;
    struct dio_store_link *link;
    struct dio_payload *payload; /* or NULL */
    struct dio_hold *hold;       /* for a claim, and for joining a run */
    struct dio_message request;
    struct dio_fetched answer;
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

static bool is_for_writing(enum dio_fetch_kind kind)
{
    return kind == DIO_FETCH_CLAIM || kind == DIO_FETCH_JOIN_RUN || kind == DIO_FETCH_PARTIAL ||
           kind == DIO_FETCH_MAKE_DIRECTORY || kind == DIO_FETCH_MAKE_LINK ||
           kind == DIO_FETCH_SET_METADATA;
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
    if (kind != DIO_FETCH_CLAIM && kind != DIO_FETCH_MAKE_LINK && !dio_name_is_normal(self->text))
        return dio_fail(-EINVAL, "not a valid name");
    return is_for_writing(kind) ? serve_writer(self) : serve_read(self);
}

/* Queueing. A link whose answers are slow to leave has only so many of the threads. */

static bool is_about_claim(const struct fetch *fetch)
{
    enum dio_fetch_kind kind = fetch->request.fetch.kind;
    return kind == DIO_FETCH_CLAIM || kind == DIO_FETCH_RELEASE;
}

/* One client's claims and releases keep their order. */
static bool must_wait(const struct fetch *fetch)
{
    if (!is_about_claim(fetch))
        return false;
    dio_list_each (running, &fetch->link->running_fetches, struct fetch, in_link) {
        if (is_about_claim(running) &&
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
    if (fetch->payload)
        dio_store_give_back(store, fetch->payload);
    dio_list_remove(&fetch->in_link);
    free(fetch);
}

void dio_store_drop_fetches(struct dio_store *store, struct dio_store_link *link)
{
    dio_list_each (fetch, &link->waiting_fetches, struct fetch, in_link)
        discard(store, fetch);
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

void dio_store_run_fetch(void *context, struct dio_list *in_pool)
{
    struct dio_store *store = context;
    struct fetch *fetch = DIO_CONTAINER(in_pool, struct fetch, in_pool);
    struct dio_store_link *link = fetch->link;
    int error = serve(fetch);
    if (error && fetch->request.fetch.kind == DIO_FETCH_CLAIM) /* no release will follow */
        dio_holds_release(store->holds, link, &fetch->request.stream.client);
    fetch->answer.failure.error = error;
    struct dio_message answer = {DIO_FETCHED, fetch->request.stream,
                                 error ? dio_error_text() : NULL, .fetched = fetch->answer};
    if (dio_has_answer(&fetch->request.fetch))
        link->answer(link, &answer, fetch->payload ? fetch->payload->bytes : NULL);
    pthread_mutex_lock(&store->lock);
    discard(store, fetch);
    link->progress++;
    link->fetches_running--;
    start_waiting(store, link);
    pthread_cond_broadcast(&store->work_ended);
    pthread_mutex_unlock(&store->lock);
    close_spare_files(store);
}

#include "store/answers.h"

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

static bool is_busy_with(void *context, struct dio_stream_id stream)
{
    struct dio_store *store = context;
    pthread_mutex_lock(&store->lock);
    bool busy = dio_destination_is_busy_with(store->core, stream);
    pthread_mutex_unlock(&store->lock);
    return busy;
}

static int find_step(struct dio_generation *generation, struct dio_store_fetch *self)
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

static int read_from(struct dio_generation *generation, struct dio_store_fetch *self)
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
static int serve_read(struct dio_store_fetch *self)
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
static int join_run(struct dio_generation *generation, const struct dio_store_fetch *self)
{
    const struct dio_fetch *asked = &self->request.fetch;
    struct dio_entrant entrant = {asked->run, asked->rank == 0 ? self->request.stream.client : 0,
                                  asked->at_most, DIO_ENTER_ANYWAY};
    int error = dio_hold_enter(self->hold, generation, self->text, entrant, &(uint64_t){0});
    return error == DIO_ERROR_RIVAL_RUN ? dio_fail(-EBUSY, "%s", dio_explain_tenure(error)) : 0;
}

static int end_run(struct dio_directory *directory, const struct dio_store_fetch *self)
{
    int error = dio_runs_end(&directory->catalog, self->text, self->request.stream.client,
                             self->request.fetch.at_most);
    return error ? dio_fail(error, "cannot mark the run's end: %s", dio_strerror(error)) : 0;
}

static int change(struct dio_generation *generation, struct dio_store_fetch *self)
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

static int take_claim(struct dio_store_fetch *self)
{
    const struct dio_message *request = &self->request;
    return dio_claims_take(self->store->claims, &self->link->claims, request->stream.client,
                           request->fetch.run, request->fetch.rank);
}

/* A claim is made again whenever the client or the link is, and the hold with it. */
static int serve_writer(struct dio_store_fetch *self)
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
static void move_cursor(struct dio_store_fetch *self)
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

static bool is_for_writing(enum dio_fetch_kind kind)
{
    return kind == DIO_FETCH_CLAIM || kind == DIO_FETCH_JOIN_RUN || kind == DIO_FETCH_PARTIAL ||
           kind == DIO_FETCH_MAKE_DIRECTORY || kind == DIO_FETCH_MAKE_LINK ||
           kind == DIO_FETCH_SET_METADATA || kind == DIO_FETCH_END_RUN;
}

static int serve_discarding(struct dio_store_fetch *self)
{
    enum dio_fetch_kind kind = self->request.fetch.kind;
    if (kind == DIO_FETCH_CLAIM)
        return take_claim(self);
    if (is_for_writing(kind) && kind != DIO_FETCH_PARTIAL)
        return 0;
    return dio_fail(-ENOENT, "the destination keeps nothing: it runs with --discard");
}

int dio_store_serve(struct dio_store_fetch *self)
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
    if (dio_is_about_cursor(kind)) {
        move_cursor(self);
        return 0;
    }
    return is_for_writing(kind) ? serve_writer(self) : serve_read(self);
}

/* Fetches, from their arrival until they are answered. A link whose answers are slow to leave has
 * only so many of the threads. */
#include "base/error.h"
#include "store/answers.h"

static size_t lane_of(const struct dio_store_fetch *fetch)
{
    const struct dio_fetch *asked = &fetch->request.fetch;
    bool may_await_run =
        asked->kind == DIO_FETCH_JOIN_RUN || (asked->kind == DIO_FETCH_LATEST_STEP && asked->run);
    return may_await_run ? DIO_PATIENT_LANE : DIO_PROMPT_LANE;
}

static bool changes_standing(const struct dio_store_fetch *fetch)
{
    enum dio_fetch_kind kind = fetch->request.fetch.kind;
    return kind == DIO_FETCH_CLAIM || kind == DIO_FETCH_RELEASE ||
           (dio_is_about_cursor(kind) && !fetch->has_waited);
}

/* What one client says of its claim and its cursors keeps its order. */
static bool must_wait(const struct dio_store_fetch *fetch)
{
    if (!changes_standing(fetch))
        return false;
    dio_list_each (running, &fetch->link->lanes[lane_of(fetch)].running, struct dio_store_fetch,
                   in_link) {
        if (changes_standing(running) &&
            running->request.stream.client == fetch->request.stream.client)
            return true;
    }
    return false;
}

static void start_waiting(struct dio_store *store, struct dio_fetch_lane *lane)
{
    dio_list_each (fetch, &lane->waiting, struct dio_store_fetch, in_link) {
        if (lane->running_count >= store->fetches_per_link)
            break;
        if (must_wait(fetch))
            continue;
        lane->running_count++;
        dio_list_move_to_end(&lane->running, &fetch->in_link);
        dio_thread_pool_submit(store->fetchers[lane_of(fetch)], &fetch->in_pool);
    }
}

static void enqueue(struct dio_store *store, struct dio_store_fetch *fetch)
{
    struct dio_fetch_lane *lane = &fetch->link->lanes[lane_of(fetch)];
    dio_list_move_to_end(&lane->waiting, &fetch->in_link);
    start_waiting(store, lane);
}

/* In the order of the link's messages, as its streams' holds are taken. */
static void note_client(struct dio_store *store, struct dio_store_fetch *fetch)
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
    struct dio_store_fetch *fetch = dio_must_allocate(sizeof *fetch + strlen(text) + 1);
    *fetch = (struct dio_store_fetch){.store = store, link, payload, .request = *request};
    fetch->request.text = memcpy(fetch->text, text, strlen(text) + 1);
    dio_list_init(&fetch->in_link);
    dio_list_init(&fetch->in_pool);
    note_client(store, fetch);
    enqueue(store, fetch);
}

static void discard(struct dio_store *store, struct dio_store_fetch *fetch)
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
    dio_list_each (fetch, &link->parked_fetches, struct dio_store_fetch, in_link) {
        dio_vigils_leave(&fetch->waiter);
        discard(store, fetch);
    }
    for (size_t lane = 0; lane < DIO_FETCH_LANES; lane++) {
        dio_list_each (fetch, &link->lanes[lane].waiting, struct dio_store_fetch, in_link)
            discard(store, fetch);
    }
}

bool dio_store_link_has_threads(const struct dio_store_link *link)
{
    return link->lanes[DIO_PROMPT_LANE].running_count > 0 ||
           link->lanes[DIO_PATIENT_LANE].running_count > 0;
}

bool dio_store_link_reads(const struct dio_store_link *link)
{
    dio_list_each (fetch, &link->lanes[DIO_PROMPT_LANE].running, struct dio_store_fetch, in_link) {
        if (!dio_is_about_cursor(fetch->request.fetch.kind))
            return true;
    }
    return link->lanes[DIO_PATIENT_LANE].running_count > 0;
}

/* A request for the next step gives up its thread while it waits, and takes another to answer. */
static void park(struct dio_store *store, struct dio_store_fetch *fetch)
{
    fetch->waiter = (struct dio_waiter){fetch->text, &fetch->request.fetch};
    dio_list_move_to_end(&fetch->link->parked_fetches, &fetch->in_link);
    dio_vigils_join(store->vigils, &fetch->waiter);
}

void dio_store_resume_fetch(struct dio_store *store, struct dio_waiter *waiter)
{
    struct dio_store_fetch *fetch = DIO_CONTAINER(waiter, struct dio_store_fetch, waiter);
    fetch->has_waited = true;
    fetch->answer = waiter->answer;
    enqueue(store, fetch);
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

static void send_answer(struct dio_store_fetch *fetch, const char *reason)
{
    struct dio_message answer = {DIO_FETCHED, fetch->request.stream, reason,
                                 .fetched = fetch->answer};
    if (dio_has_answer(&fetch->request.fetch))
        fetch->link->answer(fetch->link, &answer, fetch->payload ? fetch->payload->bytes : NULL);
}

/* Returns false if the answer has to be waited for. */
static bool try_to_answer(struct dio_store_fetch *fetch)
{
    if (fetch->has_waited) {
        send_answer(fetch, fetch->waiter.reason);
        return true;
    }
    enum dio_fetch_kind kind = fetch->request.fetch.kind;
    int error = fetch->answer.failure.error = dio_store_serve(fetch);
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
    struct dio_store_fetch *fetch = DIO_CONTAINER(in_pool, struct dio_store_fetch, in_pool);
    struct dio_store_link *link = fetch->link;
    struct dio_fetch_lane *lane = &link->lanes[lane_of(fetch)];
    bool is_answered = try_to_answer(fetch);
    pthread_mutex_lock(&store->lock);
    link->progress += !dio_is_idle_answer(&fetch->answer);
    if (is_answered)
        discard(store, fetch);
    else
        park(store, fetch);
    lane->running_count--;
    start_waiting(store, lane);
    pthread_cond_broadcast(&store->work_ended);
    pthread_mutex_unlock(&store->lock);
    close_spare_files(store);
}

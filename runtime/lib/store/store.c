/* A store's life, its links, and what passes between them and the core. */
#include "base/clock.h"
#include "base/error.h"
#include "store/claims.h"
#include "store/cursors.h"
#include "store/explain.h"
#include "store/on_commit.h"
#include "store/partial.h"
#include "store/pins.h"
#include "store/store_private.h"

#define HOUSEKEEPING_NS (2 * DIO_SECOND_NS)

enum {
    FILES_AT_REST_MAX = 1024,
    FETCHES_PER_LINK = 64,
    LINKS_FETCHING_AT_ONCE = 4,

    /* Jobs, fetches, files at rest and files being read each get one in so many descriptors, and
     * each of them may hold a few. */
    DESCRIPTOR_SHARE = 16,
};

static void send_replies(struct dio_store *store)
{
    for (const struct dio_file *file; (file = dio_destination_next_to_reply(store->core));) {
        struct dio_failure_place place = dio_failure_place_of(file);
        struct dio_link *core_link;
        struct dio_message reply;
        dio_destination_next_reply(store->core, &core_link, &reply);
        char text[DIO_NAME_MAX_BYTES];
        if (reply.type == DIO_RESULT && dio_is_failure(reply.failure.error)) {
            dio_explain_result(&reply, place, text);
            store->failures++;
        }
        struct dio_store_link *link = DIO_CONTAINER(core_link, struct dio_store_link, core);
        link->reply(link, &reply);
    }
}

void dio_store_give_back(struct dio_store *store, struct dio_payload *payload)
{
    if (--payload->link->payloads_held == 0)
        pthread_cond_broadcast(&store->work_ended);
    payload->release(payload);
}

void dio_store_act(struct dio_store *store)
{
    for (struct dio_write *write; (write = dio_destination_next_spent(store->core));)
        dio_store_give_back(store, DIO_CONTAINER(write, struct dio_payload, write));
    send_replies(store);
    for (struct dio_job *job; (job = dio_destination_next_job(store->core, dio_now_ns()));)
        dio_thread_pool_submit(store->workers, &job->in_queue);
    if (dio_destination_is_idle(store->core))
        pthread_cond_broadcast(&store->work_ended);
}

int dio_store_follow(struct dio_store *store, bool to_write, struct dio_generation **generation)
{
    int error = dio_generation_follow(store->generations, to_write, generation);
    uint64_t serial = (*generation)->serial;
    if (store->serial_seen < serial) {
        dio_claims_show_in(store->claims, (*generation)->directory.root, serial);
        store->serial_seen = serial;
        dio_background_wake(&store->housekeeper);
    }
    return error;
}

/* The store's life. */

static struct dio_next_round keep_house(void *context, bool is_last)
{
    struct dio_store *store = context;
    if (is_last)
        return (struct dio_next_round){0, DIO_NEVER};
    if (store->generations) {
        dio_generations_retire(store->generations);
        struct dio_generation *current = dio_generation_enter(store->generations);
        dio_catalog_rest(&current->directory.catalog);
        if (!current->directory.refusal) {
            dio_pins_expire(current->pins);
            dio_cursors_expire(current->cursors);
            dio_holds_renew(store->holds, current);
        }
        dio_generation_leave(current);
    }
    pthread_mutex_lock(&store->lock);
    dio_store_act(store);
    uint64_t next_ns = dio_destination_deadline_ns(store->core);
    pthread_mutex_unlock(&store->lock);
    return (struct dio_next_round){0, dio_min(next_ns, dio_now_ns() + HOUSEKEEPING_NS)};
}

int dio_store_add_target(void *context, const char *path)
{
    struct dio_store_config *config = context;
    if (config->target_count == DIO_TARGETS_MAX)
        return dio_fail(-EINVAL, "--target may be given at most %d times", DIO_TARGETS_MAX);
    config->targets[config->target_count++] = path;
    return 0;
}

static bool open_destination(struct dio_store *store, const struct dio_store_config *config)
{
    if (config->on_commit && !(store->hook = dio_hook_start(config->on_commit)))
        return false;
    if (!config->directory || (store->generations = dio_generations_open(config)))
        return true;
    if (store->hook)
        dio_hook_finish(store->hook);
    return false;
}

struct dio_store *dio_store_open(const struct dio_store_config *config)
{
    struct dio_store *store = dio_must_allocate(sizeof *store);
    if (!open_destination(store, config)) {
        free(store);
        return NULL;
    }
    uint64_t share = dio_max(2, dio_descriptor_limit() / DESCRIPTOR_SHARE);
    uint32_t jobs_max = (uint32_t)dio_min(DIO_JOBS_MAX, share);
    store->open_files_max = (uint32_t)dio_min(FILES_AT_REST_MAX, share);
    store->fetches_per_link = (uint32_t)dio_min(FETCHES_PER_LINK, share / 2);
    store->observer = config->observer;
    store->claims = dio_claims_create();
    store->holds = dio_holds_create();
    store->vigils = dio_vigils_create(store, dio_store_resume_fetch);
    store->core = dio_destination_create(sizeof(struct dio_partial), jobs_max);
    if (!store->core)
        dio_die(1);
    pthread_mutex_init(&store->lock, NULL);
    dio_cond_init(&store->work_ended);
    store->workers = dio_must_create_thread_pool("store", jobs_max, dio_store_run_job, store);
    store->fetchers[DIO_PATIENT_LANE] = dio_must_create_thread_pool(
        "await run", dio_min((uint64_t)LINKS_FETCHING_AT_ONCE * FETCHES_PER_LINK, share / 2),
        dio_store_run_fetch, store);
    store->fetchers[DIO_PROMPT_LANE] = dio_must_create_thread_pool(
        "fetch", dio_min((uint64_t)LINKS_FETCHING_AT_ONCE * FETCHES_PER_LINK, share),
        dio_store_run_fetch, store);
    dio_background_start(&store->housekeeper, "housekeeper", keep_house, store);
    return store;
}

void dio_store_count_failures(struct dio_store *store)
{
    pthread_mutex_lock(&store->lock);
    store->failures = 0;
    pthread_mutex_unlock(&store->lock);
}

static void await_jobs(struct dio_store *store)
{
    pthread_mutex_lock(&store->lock);
    while (!dio_destination_is_idle(store->core))
        pthread_cond_wait(&store->work_ended, &store->lock);
    pthread_mutex_unlock(&store->lock);
}

/* The housekeeper may start a last job, for an orphan whose time has come. */
uint64_t dio_store_close(struct dio_store *store)
{
    for (size_t lane = 0; lane < DIO_FETCH_LANES; lane++)
        dio_thread_pool_destroy(store->fetchers[lane]);
    await_jobs(store);
    dio_thread_pool_wait(store->workers);
    dio_background_finish(&store->housekeeper);
    await_jobs(store);
    dio_thread_pool_destroy(store->workers);
    dio_vigils_destroy(store->vigils);
    dio_holds_destroy(store->holds);
    if (store->hook)
        dio_hook_finish(store->hook);
    if (store->generations)
        dio_generations_close(store->generations);
    dio_claims_destroy(store->claims);
    dio_destination_destroy(store->core);
    uint64_t failures = store->failures;
    free(store);
    return failures;
}

uint64_t dio_store_identity(const struct dio_store *store)
{
    if (!store->generations)
        return 1;
    struct dio_generation *current = dio_generation_enter(store->generations);
    uint64_t identity = current->directory.identity;
    dio_generation_leave(current);
    return identity;
}

/* Links. */

void dio_store_attach(struct dio_store *store, struct dio_store_link *link)
{
    pthread_mutex_lock(&store->lock);
    dio_destination_link_up(&link->core);
    dio_list_init(&link->claims);
    for (struct dio_fetch_lane *lane = link->lanes; lane < link->lanes + DIO_FETCH_LANES; lane++) {
        dio_list_init(&lane->waiting);
        dio_list_init(&lane->running);
        lane->running_count = 0;
    }
    dio_list_init(&link->parked_fetches);
    link->payloads_held = 0;
    link->tag = NULL;
    pthread_mutex_unlock(&store->lock);
}

void dio_store_detach(struct dio_store *store, struct dio_store_link *link)
{
    pthread_mutex_lock(&store->lock);
    dio_holds_release(store->holds, link, NULL);
    dio_store_drop_fetches(store, link);
    dio_destination_link_down(store->core, &link->core);
    dio_store_act(store);
    while (link->payloads_held > 0 || dio_store_link_has_threads(link))
        pthread_cond_wait(&store->work_ended, &store->lock);
    dio_store_drop_fetches(store, link); /* those that have been parked meanwhile */
    pthread_mutex_unlock(&store->lock);
    dio_claims_release(store->claims, &link->claims, NULL);
}

bool dio_store_has_streams(struct dio_store *store, const struct dio_store_link *link)
{
    pthread_mutex_lock(&store->lock);
    bool has_streams = !dio_list_empty(&link->core.files);
    pthread_mutex_unlock(&store->lock);
    return has_streams;
}

static int receive(struct dio_store *store, struct dio_store_link *link,
                   const struct dio_message *message, struct dio_payload *payload)
{
    struct dio_file *taker = NULL;
    struct dio_message placed = *message;
    if (payload)
        placed.extent.address = (uintptr_t)payload->bytes;
    int error = dio_destination_receive(store->core, &link->core, &placed,
                                        payload ? &payload->write : NULL, &taker);
    if (taker && message->type == DIO_OPEN)
        dio_store_admit(store, link, taker);
    else if (taker)
        dio_partial_note_commit(taker);
    if (error || !payload || !payload->has_successor)
        dio_store_act(store);
    return error;
}

int dio_store_submit(struct dio_store *store, struct dio_store_link *link,
                     const struct dio_message *message, struct dio_payload *payload)
{
    pthread_mutex_lock(&store->lock);
    if (payload) {
        payload->link = link;
        link->payloads_held++;
    }
    int error = 0;
    if (message->type == DIO_FETCH)
        dio_store_queue_fetch(store, link, message, payload);
    else
        error = receive(store, link, message, payload);
    pthread_mutex_unlock(&store->lock);
    return error;
}

struct dio_message dio_store_heartbeat(struct dio_store *store, struct dio_store_link *link)
{
    struct dio_store_progress progress = {0};
    if (store->generations)
        progress = dio_generations_progress(store->generations);
    pthread_mutex_lock(&store->lock);
    if (progress.writing != link->disk_progress_seen && dio_destination_link_waits(&link->core))
        link->progress++;
    if (progress.reading != link->read_progress_seen && dio_store_link_reads(link))
        link->progress++;
    link->disk_progress_seen = progress.writing;
    link->read_progress_seen = progress.reading;
    struct dio_message heartbeat = {DIO_HEARTBEAT, .heartbeat.progress = link->progress};
    pthread_mutex_unlock(&store->lock);
    return heartbeat;
}

#include "store/store.h"

#include "base/background.h"
#include "base/checksum.h"
#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "store/claims.h"
#include "store/generation.h"
#include "store/metadata.h"
#include "store/on_commit.h"
#include "store/path.h"
#include "store/publish.h"
#include "store/reader.h"
#include "store/resume_probe.h"
#include "store/retention.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FILES_PER_SYNC_MAX = 1024,
    FILES_BEING_READ_MAX = 256,
};

struct dio_store {
    const char *path;                          /* NULL when discarding */
    struct dio_generations *generations;       /* likewise */
    const struct dio_store_observer *observer; /* or NULL */
    struct dio_hook *hook;
    struct dio_claims *claims;
    uint32_t open_files_max;
    struct dio_background sync_thread;
    uint64_t sweep_ns;                /* that thread's; 0 before the first */
    atomic_uint_fast64_t serial_seen; /* of the newest generation */
    atomic_bool has_followed;         /* since the last sweep */

    pthread_mutex_t lock;
    pthread_cond_t job_started;
    struct dio_destination *core;
    uint64_t failures;
};

static struct dio_generation *generation_of(const struct dio_file *file)
{
    return ((const struct dio_partial *)file->storage)->generation;
}

static const char *describe(int error)
{
    switch (error) {
    case DIO_ERROR_NO_TARGET:
        return "a target is missing";
    case DIO_ERROR_OTHER_FILE_SYSTEM:
        return "that path leads to another file system now";
    case -ESTALE:
        return "the directory was removed, emptied or replaced while the file was on its way";
    case -ELOOP:
        return "the name passes through a symbolic link";
    default:
        return dio_strerror(error);
    }
}

/* Where a file failed, for its message. The file itself is gone by the time that is written. */
struct place {
    const char *path; /* or NULL */
    const char *home; /* in its target, or NULL */
};

static struct place place_of(const struct dio_file *file)
{
    const struct dio_partial *partial = file->storage;
    if (file->stage != DIO_FILE_DONE || !partial->generation)
        return (struct place){0};
    const struct dio_directory *directory = &partial->generation->directory;
    return (struct place){directory->path,
                          partial->is_placed ? directory->targets.homes[partial->target] : NULL};
}

static const char *explain(const struct dio_message *result, struct place place,
                           char text[DIO_NAME_MAX_BYTES])
{
    int error = result->failure.error;
    if (!place.path || error == -ENODATA || error == -EINVAL)
        return result->text;
    if (place.home)
        snprintf(text, DIO_NAME_MAX_BYTES, "%s in %s (target %.*s): %s", result->text, place.path,
                 (int)(dio_path_last_part(place.home) - 1 - place.home), place.home,
                 describe(error));
    else
        snprintf(text, DIO_NAME_MAX_BYTES, "%s in %s: %s", result->text, place.path,
                 describe(error));
    return text;
}

static void send_replies(struct dio_store *store)
{
    for (const struct dio_file *file; (file = dio_destination_next_to_reply(store->core));) {
        struct place place = place_of(file);
        struct dio_link *core_link;
        struct dio_message reply;
        dio_destination_next_reply(store->core, &core_link, &reply);
        char text[DIO_NAME_MAX_BYTES];
        if (reply.type == DIO_RESULT && dio_is_failure(reply.failure.error)) {
            reply.text = explain(&reply, place, text);
            store->failures++;
        }
        struct dio_store_link *link = DIO_CONTAINER(core_link, struct dio_store_link, core);
        link->reply(link, &reply);
    }
}

static void save_descriptor(struct dio_store *store, struct dio_file *file)
{
    struct dio_generation *generation = generation_of(file);
    if (generation && generation->directory.open_files > store->open_files_max &&
        dio_file_is_at_rest(file))
        dio_partial_close(&generation->directory, file);
}

static void announce(struct dio_store *store, const struct dio_file *file)
{
    const struct dio_generation *generation = generation_of(file);
    if (store->hook)
        dio_hook_post(store->hook, generation->directory.path, file->final_name);
    if (generation->retention)
        dio_retention_post(generation->retention, file->final_name, &file->commit);
}

/* A file is never published where the path no longer leads, but it is cleared away there. */
static void do_job(const struct dio_store *store, struct dio_generation *generation,
                   const struct dio_job *job)
{
    bool clears_up = job->type == DIO_JOB_CLOSE || job->type == DIO_JOB_REMOVE;
    if (!clears_up && !dio_directory_is_at(&generation->directory, store->path)) {
        dio_list_each (file, job->files, struct dio_file, in_job)
            file->job_error = -ESTALE;
        return;
    }
    bool is_observed = job->type == DIO_JOB_RENAME && store->observer;
    if (is_observed)
        store->observer->will_publish(generation->observer_state, job->files);
    dio_publish_run_job(&generation->directory, job);
    if (is_observed)
        store->observer->did_publish(generation->observer_state, job->files);
}

static void wind_up(struct dio_store *store, enum dio_job_type type, struct dio_file *file)
{
    save_descriptor(store, file);
    bool is_published = type == DIO_JOB_RENAME && !file->job_error;
    if (is_published)
        announce(store, file);
    if (is_published || type == DIO_JOB_REMOVE)
        dio_generation_leave(generation_of(file));
}

/* Does the job for the first of its files, and those that follow it in the same generation. */
static void run_batch(struct dio_store *store, const struct dio_job *job, struct dio_list *done)
{
    struct dio_generation *generation =
        generation_of(dio_list_first(job->files, struct dio_file, in_job));
    struct dio_list batch;
    dio_list_init(&batch);
    dio_list_each (file, job->files, struct dio_file, in_job) {
        if (generation_of(file) != generation)
            break;
        dio_list_move_to_end(&batch, &file->in_job);
    }
    if (generation) {
        pthread_mutex_unlock(&store->lock);
        do_job(store, generation, &(struct dio_job){job->type, &batch});
        pthread_mutex_lock(&store->lock);
        dio_list_each (file, &batch, struct dio_file, in_job)
            wind_up(store, job->type, file);
    }
    dio_list_move_all(done, &batch);
}

static void run_job(struct dio_store *store, const struct dio_job *job)
{
    pthread_cond_broadcast(&store->job_started);
    struct dio_list done;
    dio_list_init(&done);
    while (!dio_list_empty(job->files))
        run_batch(store, job, &done);
    dio_list_move_all(job->files, &done);
    dio_destination_job_done(store->core, dio_now_ns());
    send_replies(store);
}

/* Only this thread retires generations, and only between jobs. So one that a job's files have left
 * lasts until their replies are out. */
static uint64_t sweep(struct dio_store *store)
{
    if (!store->generations)
        return DIO_NEVER;
    pthread_mutex_unlock(&store->lock);
    dio_generations_retire(store->generations);
    struct dio_generation *current = dio_generation_enter(store->generations);
    if (store->sweep_ns == 0)
        dio_fence_sweep(&current->directory.log);
    dio_reader_rest(current->reader);
    dio_trash_sweep(&current->directory.trash);
    uint64_t next_ns = dio_now_ns() + dio_journal_sweep(&current->directory.journal);
    dio_generation_leave(current);
    pthread_mutex_lock(&store->lock);
    return next_ns;
}

static struct dio_next_round run_jobs(void *context, bool is_last)
{
    (void)is_last;
    struct dio_store *store = context;
    pthread_mutex_lock(&store->lock);
    for (struct dio_job job;; run_job(store, &job)) {
        if (dio_now_ns() >= store->sweep_ns || atomic_exchange(&store->has_followed, false))
            store->sweep_ns = sweep(store);
        if (!dio_destination_next_job(store->core, &job, dio_now_ns()))
            break;
    }
    uint64_t next_ns = dio_min(store->sweep_ns, dio_destination_deadline_ns(store->core));
    pthread_mutex_unlock(&store->lock);
    return (struct dio_next_round){0, next_ns};
}

int dio_store_add_target(void *context, const char *path)
{
    struct dio_store_config *config = context;
    if (config->target_count == DIO_TARGETS_MAX)
        return dio_fail(-EINVAL, "--target may be given at most %d times", DIO_TARGETS_MAX);
    config->targets[config->target_count++] = path;
    return 0;
}

static int open_destination(struct dio_store *store, const struct dio_store_config *config)
{
    if (config->on_commit && !(store->hook = dio_hook_start(config->on_commit)))
        return -EINVAL;
    if (!config->directory)
        return 0;
    store->path = config->directory;
    store->generations = dio_generations_open(
        config, (uint32_t)dio_min(FILES_BEING_READ_MAX, store->open_files_max));
    return store->generations ? 0 : -EIO;
}

struct dio_store *dio_store_open(const struct dio_store_config *config)
{
    struct dio_store *store = dio_must_allocate(sizeof *store);
    /* Files at rest, files being synced and files waiting to be each get this many descriptors. */
    store->open_files_max = (uint32_t)dio_min(FILES_PER_SYNC_MAX, dio_descriptor_limit() / 16);
    if (open_destination(store, config) != 0)
        dio_die(2);
    store->observer = config->observer;
    store->claims = dio_claims_create();
    store->core = dio_destination_create(sizeof(struct dio_partial), store->open_files_max);
    pthread_mutex_init(&store->lock, NULL);
    dio_cond_init(&store->job_started);
    if (!store->core)
        dio_die(1);
    dio_background_start(&store->sync_thread, "sync", run_jobs, store);
    return store;
}

void dio_store_count_failures(struct dio_store *store)
{
    pthread_mutex_lock(&store->lock);
    store->failures = 0;
    pthread_mutex_unlock(&store->lock);
}

uint64_t dio_store_close(struct dio_store *store)
{
    dio_background_finish(&store->sync_thread);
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

void dio_store_attach(struct dio_store *store, struct dio_store_link *link)
{
    pthread_mutex_lock(&store->lock);
    dio_destination_link_up(&link->core);
    dio_list_init(&link->claims);
    link->tag = NULL;
    pthread_mutex_unlock(&store->lock);
}

void dio_store_detach(struct dio_store *store, struct dio_store_link *link)
{
    dio_claims_release(store->claims, &link->claims, NULL);
    pthread_mutex_lock(&store->lock);
    dio_destination_link_down(store->core, &link->core);
    dio_background_wake(&store->sync_thread);
    pthread_mutex_unlock(&store->lock);
}

bool dio_store_has_streams(struct dio_store *store, const struct dio_store_link *link)
{
    pthread_mutex_lock(&store->lock);
    bool has_streams = !dio_list_empty(&link->core.files);
    pthread_mutex_unlock(&store->lock);
    return has_streams;
}

/* Enters the generation that the path leads to now, or with an error the last that it did. */
static int follow_path(struct dio_store *store, struct dio_generation **generation)
{
    int error = dio_generation_follow(store->generations, generation);
    uint64_t serial = (*generation)->serial;
    if (store->serial_seen < serial) {
        dio_claims_show_in(store->claims, (*generation)->directory.root, serial);
        store->serial_seen = serial;
        store->has_followed = true;
    }
    return error;
}

static int run_task(struct dio_store *store, struct dio_task *task,
                    const struct dio_message *message, const void *payload,
                    char logged_name[DIO_NAME_MAX_BYTES + 1])
{
    if (task->type == DIO_TASK_WRITE &&
        dio_checksum(payload, message->extent.length) != message->extent.checksum)
        return DIO_ERROR_DAMAGED;
    if (!store->generations)
        return 0;
    struct dio_partial *partial = task->file->storage;
    int error = partial->generation ? 0 : follow_path(store, &partial->generation);
    if (error)
        return error;
    struct dio_directory *directory = &partial->generation->directory;
    switch (task->type) {
    case DIO_TASK_CREATE:
        return dio_partial_create(directory, task->file);
    case DIO_TASK_INVESTIGATE:
        return dio_publish_investigate(directory, task, logged_name);
    case DIO_TASK_TAKE_OVER:
        return dio_partial_take_over(directory, task->file, task->in_place);
    default:
        return dio_partial_write(directory, task->file, &message->extent, payload);
    }
}

int dio_store_submit(struct dio_store *store, struct dio_store_link *link,
                     const struct dio_message *message, const void *payload)
{
    pthread_mutex_lock(&store->lock);
    while (dio_destination_is_congested(store->core))
        pthread_cond_wait(&store->job_started, &store->lock);
    struct dio_task task;
    int error = dio_destination_receive(store->core, &link->core, message, &task);
    if (message->type == DIO_OPEN && task.type != DIO_TASK_NONE)
        ((struct dio_partial *)task.file->storage)->tag = link->tag;
    while (task.type != DIO_TASK_NONE) {
        char logged_name[DIO_NAME_MAX_BYTES + 1];
        bool creates = task.type == DIO_TASK_CREATE;
        pthread_mutex_unlock(&store->lock);
        task.error = run_task(store, &task, message, payload, logged_name);
        pthread_mutex_lock(&store->lock);
        dio_destination_task_done(store->core, &task);
        if (creates)
            save_descriptor(store, task.file);
    }
    send_replies(store);
    pthread_mutex_unlock(&store->lock);
    dio_background_wake(&store->sync_thread);
    return error;
}

static bool is_busy_with(void *context, struct dio_stream_id stream)
{
    struct dio_store *store = context;
    pthread_mutex_lock(&store->lock);
    bool busy = dio_destination_is_busy_with(store->core, stream);
    pthread_mutex_unlock(&store->lock);
    return busy;
}

static int fetch_in(struct dio_store *store, struct dio_generation *generation,
                    struct dio_store_link *link, const struct dio_message *request, void *payload,
                    struct dio_fetched *answer)
{
    if (request->fetch.kind == DIO_FETCH_CLAIM)
        return dio_claims_take(store->claims, &link->claims, request->stream.client,
                               request->fetch.run, request->fetch.rank);
    if (!generation && request->fetch.kind >= DIO_FETCH_MAKE_DIRECTORY)
        return 0;
    if (!generation)
        return dio_fail(-ENOENT, "the destination keeps nothing: it runs with --discard");
    switch (request->fetch.kind) {
    case DIO_FETCH_PARTIAL:
        return dio_digest_partial(&generation->directory, request, is_busy_with, store,
                                  dio_reader_counter(generation->reader), answer);
    case DIO_FETCH_MAKE_DIRECTORY:
        return dio_make_directory(&generation->directory, request);
    case DIO_FETCH_MAKE_LINK:
        return dio_make_link(&generation->directory, request);
    case DIO_FETCH_SET_METADATA:
        answer->version = request->fetch.version;
        return dio_set_metadata(&generation->directory, request);
    default:
        return dio_reader_fetch(generation->reader, request->text ? request->text : "",
                                &request->fetch, payload, answer);
    }
}

/* The later pieces of a read are tied to the first by its version. */
static int fetch(struct dio_store *store, struct dio_store_link *link,
                 const struct dio_message *request, void *payload, struct dio_fetched *answer)
{
    if (request->fetch.kind == DIO_FETCH_RELEASE) {
        dio_claims_release(store->claims, &link->claims, &request->stream.client);
        return 0;
    }
    if (!store->generations)
        return fetch_in(store, NULL, link, request, payload, answer);
    struct dio_generation *generation;
    int error = 0;
    if (request->fetch.kind == DIO_FETCH_BYTES && request->fetch.version)
        generation = dio_generation_enter(store->generations);
    else
        error = follow_path(store, &generation);
    if (error == -ENOENT) /* which would be taken for "no checkpoint" */
        error = -EIO;
    error = error ? error : fetch_in(store, generation, link, request, payload, answer);
    dio_generation_leave(generation);
    return error;
}

static void set_fetching(struct dio_store *store, struct dio_store_link *link, bool fetching)
{
    pthread_mutex_lock(&store->lock);
    link->fetching = fetching;
    link->progress += !fetching;
    pthread_mutex_unlock(&store->lock);
}

struct dio_message dio_store_fetch(struct dio_store *store, struct dio_store_link *link,
                                   const struct dio_message *request, void *payload)
{
    set_fetching(store, link, true);
    struct dio_message answer = {DIO_FETCHED, request->stream, .fetched = {{0}}};
    answer.fetched.failure.error = fetch(store, link, request, payload, &answer.fetched);
    if (answer.fetched.failure.error)
        answer.text = dio_error_text();
    set_fetching(store, link, false);
    return answer;
}

struct dio_message dio_store_heartbeat(struct dio_store *store, struct dio_store_link *link)
{
    struct dio_store_progress progress = {0};
    if (store->generations)
        progress = dio_generations_progress(store->generations);
    pthread_mutex_lock(&store->lock);
    if (progress.writing != link->disk_progress_seen && dio_destination_link_waits(&link->core))
        link->progress++;
    if (progress.reading != link->read_progress_seen && link->fetching)
        link->progress++;
    link->disk_progress_seen = progress.writing;
    link->read_progress_seen = progress.reading;
    struct dio_message heartbeat = {DIO_HEARTBEAT, .heartbeat.progress = link->progress};
    pthread_mutex_unlock(&store->lock);
    return heartbeat;
}

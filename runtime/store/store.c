#include "store/store.h"

#include "os/checksum.h"
#include "os/clock.h"
#include "os/daemon.h"
#include "os/error.h"
#include "os/system.h"
#include "services/services.h"
#include "store/claims.h"
#include "store/holdings.h"
#include "store/hook.h"
#include "store/path.h"
#include "store/publish.h"
#include "store/reader.h"
#include "store/retention.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FILES_PER_SYNC_MAX = 1024,
    FILES_BEING_READ_MAX = 256,
};

struct dio_store {
    struct dio_directory *directory; /* NULL when discarding */
    struct dio_reader *reader;       /* likewise */
    struct dio_services *services;   /* likewise */
    struct dio_retention *retention; /* or NULL */
    struct dio_hook *hook;
    struct dio_claims *claims;
    uint32_t open_files_max;
    pthread_t sync_thread;

    pthread_mutex_t lock;
    pthread_cond_t job_waiting, job_started;
    struct dio_destination *core;
    uint64_t failures;
    bool closing;
};

static const char *describe(int error)
{
    if (error == DIO_ERROR_NO_TARGET)
        return "a target is missing";
    return error == -ELOOP ? "the name passes through a symbolic link" : dio_strerror(error);
}

/* `home` is where the file lay in its target, or NULL. */
static const char *explain(const struct dio_store *store, const struct dio_message *result,
                           const char *home, char text[DIO_NAME_MAX_BYTES])
{
    int error = result->failure.error;
    if (!store->directory || error == -ENODATA || error == -EINVAL)
        return result->text;
    const char *path = store->directory->path;
    if (home)
        snprintf(text, DIO_NAME_MAX_BYTES, "%s in %s (target %.*s): %s", result->text, path,
                 (int)(dio_path_last_part(home) - 1 - home), home, describe(error));
    else
        snprintf(text, DIO_NAME_MAX_BYTES, "%s in %s: %s", result->text, path, describe(error));
    return text;
}

static const char *home_of(const struct dio_store *store, const struct dio_file *file)
{
    const struct dio_partial *partial = file->storage;
    return file->stage == DIO_FILE_DONE && partial->is_placed
               ? store->directory->targets.homes[partial->target]
               : NULL;
}

static void send_replies(struct dio_store *store)
{
    for (const struct dio_file *file; (file = dio_destination_next_to_reply(store->core));) {
        const char *home = home_of(store, file);
        struct dio_link *core_link;
        struct dio_message reply;
        dio_destination_next_reply(store->core, &core_link, &reply);
        char text[DIO_NAME_MAX_BYTES];
        if (reply.type == DIO_RESULT && dio_is_failure(reply.failure.error)) {
            reply.text = explain(store, &reply, home, text);
            store->failures++;
        }
        struct dio_store_link *link = DIO_CONTAINER(core_link, struct dio_store_link, core);
        link->reply(link, &reply);
    }
}

static void save_descriptor(struct dio_store *store, struct dio_file *file)
{
    if (store->directory && store->directory->open_files > store->open_files_max &&
        dio_file_is_at_rest(file))
        dio_partial_close(store->directory, file);
}

static void announce(struct dio_store *store, const struct dio_file *file)
{
    if (store->hook)
        dio_hook_post(store->hook, store->directory->path, file->final_name);
    if (store->retention)
        dio_retention_post(store->retention, file->final_name, &file->commit);
}

static void do_job(struct dio_store *store, const struct dio_job *job)
{
    if (job->type == DIO_JOB_RENAME)
        dio_services_expect(store->services, job->files);
    dio_publish_run_job(store->directory, job);
    if (job->type == DIO_JOB_RENAME)
        dio_services_post(store->services, job->files);
}

static void run_job(struct dio_store *store, const struct dio_job *job)
{
    pthread_cond_broadcast(&store->job_started);
    if (store->directory) {
        pthread_mutex_unlock(&store->lock);
        do_job(store, job);
        pthread_mutex_lock(&store->lock);
    }
    dio_list_each (file, job->files, struct dio_file, in_job) {
        save_descriptor(store, file);
        if (job->type == DIO_JOB_RENAME && !file->job_error)
            announce(store, file);
    }
    dio_destination_job_done(store->core, dio_now_ns());
    send_replies(store);
}

static uint64_t sweep(struct dio_store *store)
{
    if (!store->directory)
        return DIO_NEVER;
    pthread_mutex_unlock(&store->lock);
    dio_reader_rest(store->reader);
    dio_trash_sweep(&store->directory->trash);
    uint64_t next_ns = dio_now_ns() + dio_journal_sweep(&store->directory->journal);
    pthread_mutex_lock(&store->lock);
    return next_ns;
}

static void *run_jobs(void *argument)
{
    struct dio_store *store = argument;
    if (store->directory)
        dio_fence_sweep(&store->directory->log);
    pthread_mutex_lock(&store->lock);
    for (uint64_t sweep_ns = 0;;) {
        struct dio_job job;
        if (dio_now_ns() >= sweep_ns)
            sweep_ns = sweep(store);
        if (dio_destination_next_job(store->core, &job, dio_now_ns()))
            run_job(store, &job);
        else if (store->closing)
            break;
        else
            dio_cond_wait_until(&store->job_waiting, &store->lock,
                                dio_min(sweep_ns, dio_destination_deadline_ns(store->core)));
    }
    pthread_mutex_unlock(&store->lock);
    return NULL;
}

int dio_store_add_target(void *context, const char *path)
{
    struct dio_store_config *config = context;
    if (config->target_count == DIO_TARGETS_MAX)
        return dio_fail(-EINVAL, "--target may be given at most %d times", DIO_TARGETS_MAX);
    config->targets[config->target_count++] = path;
    return 0;
}

static int manage_writes(struct dio_directory *directory, const struct dio_store_config *config)
{
    if (config->target_count == 0 && config->max_writers == 0)
        return 0;
    if (!directory)
        return dio_fail(-EINVAL, "--target and --max-writers need --dir");
    return dio_directory_manage(directory, config->targets, config->target_count,
                                (uint32_t)config->max_writers);
}

struct dio_store *dio_store_open(const struct dio_store_config *config)
{
    struct dio_store *store = dio_must_allocate(sizeof *store);
    if (config->directory)
        store->directory = dio_must_allocate(sizeof *store->directory);
    if ((config->on_commit && !(store->hook = dio_hook_start(config->on_commit))) ||
        (config->directory && dio_directory_open(store->directory, config->directory) != 0) ||
        manage_writes(store->directory, config) != 0)
        dio_die(2);
    if (store->hook)
        store->directory->keeps_cache = true;

    /* Files at rest, files being synced and files waiting to be each get this many descriptors. */
    store->open_files_max = (uint32_t)dio_min(FILES_PER_SYNC_MAX, dio_descriptor_limit() / 16);
    if (store->directory)
        store->reader = dio_reader_create(
            store->directory, (uint32_t)dio_min(FILES_BEING_READ_MAX, store->open_files_max));
    if (store->directory)
        store->services = dio_services_start(store->directory->path);
    if (store->directory && config->keep_steps)
        store->retention =
            dio_retention_start(store->directory, config->keep_steps, dio_services_need_step);
    store->claims = dio_claims_create(store->directory ? store->directory->root : -1);
    store->core = dio_destination_create(sizeof(struct dio_partial), store->open_files_max);
    pthread_mutex_init(&store->lock, NULL);
    dio_cond_init(&store->job_waiting);
    dio_cond_init(&store->job_started);
    if (!store->core || dio_thread_start(&store->sync_thread, "sync", run_jobs, store) != 0)
        dio_die(1);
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
    pthread_mutex_lock(&store->lock);
    store->closing = true;
    pthread_cond_signal(&store->job_waiting);
    pthread_mutex_unlock(&store->lock);
    pthread_join(store->sync_thread, NULL);
    if (store->hook)
        dio_hook_finish(store->hook);
    if (store->directory)
        dio_services_finish(store->services);
    if (store->retention)
        dio_retention_finish(store->retention);
    dio_claims_destroy(store->claims);
    if (store->directory) {
        dio_reader_destroy(store->reader);
        dio_directory_close(store->directory);
    }
    dio_destination_destroy(store->core);
    uint64_t failures = store->failures;
    free(store->directory);
    free(store);
    return failures;
}

uint64_t dio_store_identity(const struct dio_store *store)
{
    return store->directory ? store->directory->identity : 1;
}

void dio_store_attach(struct dio_store *store, struct dio_store_link *link)
{
    pthread_mutex_lock(&store->lock);
    dio_destination_link_up(&link->core);
    dio_list_init(&link->claims);
    link->operators = NULL;
    pthread_mutex_unlock(&store->lock);
}

void dio_store_detach(struct dio_store *store, struct dio_store_link *link)
{
    dio_claims_release(store->claims, &link->claims, NULL);
    pthread_mutex_lock(&store->lock);
    dio_destination_link_down(store->core, &link->core);
    pthread_cond_signal(&store->job_waiting);
    pthread_mutex_unlock(&store->lock);
}

void dio_store_set_operators(struct dio_store *store, struct dio_store_link *link,
                             const char *chain)
{
    link->operators = store->directory ? dio_services_keep(store->services, chain) : NULL;
}

bool dio_store_has_streams(struct dio_store *store, const struct dio_store_link *link)
{
    pthread_mutex_lock(&store->lock);
    bool has_streams = !dio_list_empty(&link->core.files);
    pthread_mutex_unlock(&store->lock);
    return has_streams;
}

static int run_task(struct dio_directory *directory, struct dio_task *task,
                    const struct dio_message *message, const void *payload,
                    char logged_name[DIO_NAME_MAX_BYTES + 1])
{
    if (task->type == DIO_TASK_WRITE &&
        dio_checksum(payload, message->extent.length) != message->extent.checksum)
        return DIO_ERROR_DAMAGED;
    if (!directory)
        return 0;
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
        ((struct dio_partial *)task.file->storage)->operators = link->operators;
    while (task.type != DIO_TASK_NONE) {
        char logged_name[DIO_NAME_MAX_BYTES + 1];
        bool creates = task.type == DIO_TASK_CREATE;
        pthread_mutex_unlock(&store->lock);
        task.error = run_task(store->directory, &task, message, payload, logged_name);
        pthread_mutex_lock(&store->lock);
        dio_destination_task_done(store->core, &task);
        if (creates)
            save_descriptor(store, task.file);
    }
    send_replies(store);
    pthread_mutex_unlock(&store->lock);
    pthread_cond_signal(&store->job_waiting);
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

static int fetch(struct dio_store *store, struct dio_store_link *link,
                 const struct dio_message *request, void *payload, struct dio_fetched *answer)
{
    switch (request->fetch.kind) {
    case DIO_FETCH_CLAIM:
        return dio_claims_take(store->claims, &link->claims, request->stream.client,
                               request->fetch.run, request->fetch.rank);
    case DIO_FETCH_RELEASE:
        dio_claims_release(store->claims, &link->claims, &request->stream.client);
        return 0;
    default:
        if (!store->reader)
            return dio_fail(-ENOENT, "the destination keeps nothing: it runs with --discard");
        if (request->fetch.kind == DIO_FETCH_PARTIAL)
            return dio_digest_partial(store->directory, request, is_busy_with, store,
                                      dio_reader_counter(store->reader), answer);
        return dio_reader_fetch(store->reader, request->text ? request->text : "", &request->fetch,
                                payload, answer);
    }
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
    uint64_t disk_progress = store->directory ? store->directory->progress : 0;
    uint64_t read_progress = store->reader ? dio_reader_progress(store->reader) : 0;
    pthread_mutex_lock(&store->lock);
    if (disk_progress != link->disk_progress_seen && dio_destination_link_waits(&link->core))
        link->progress++;
    if (read_progress != link->read_progress_seen && link->fetching)
        link->progress++;
    link->disk_progress_seen = disk_progress;
    link->read_progress_seen = read_progress;
    struct dio_message heartbeat = {DIO_HEARTBEAT, .heartbeat.progress = link->progress};
    pthread_mutex_unlock(&store->lock);
    return heartbeat;
}

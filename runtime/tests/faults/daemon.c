/* A process that runs the shipped store, with a thread for each link, as the receiver does. */
#include "world.h"

#include "base/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A block that is lent to the store. */
struct block {
    struct dio_payload payload;
    struct dio_slot_ref slot; /* the server's, which waits for a fetch's bytes */
    uint8_t bytes[BLOCK_BYTES];
};

/* What the store calls. */

static void release(struct dio_payload *payload)
{
    free(DIO_CONTAINER(payload, struct block, payload));
}

static struct packet *send_up(struct dio_store_link *link, const struct dio_message *message)
{
    struct uplink *uplink = DIO_CONTAINER(link, struct uplink, link);
    return uplink->daemon_end && !uplink->broken ? pipe_push(&uplink->up, message) : NULL;
}

static void reply(struct dio_store_link *link, const struct dio_message *message)
{
    send_up(link, message);
}

static void answer(struct dio_store_link *link, const struct dio_message *message,
                   const uint8_t *bytes)
{
    tally.stale_fetches += message->fetched.failure.error == -ESTALE;
    struct packet *packet = send_up(link, message);
    if (!packet || !bytes)
        return;
    const struct block *block = DIO_CONTAINER(bytes, struct block, bytes);
    packet->fills_slot = true;
    packet->slot = block->slot;
    memcpy(packet->payload, bytes, message->fetched.length);
}

/* Some hard cases show only in calls within the store. */

int __real_dio_file_adopt(struct dio_file *file, uint32_t epoch, const char *final_name);
void __real_dio_destination_job_done(struct dio_destination *destination, struct dio_job *job,
                                     uint64_t time_ns);

int __wrap_dio_file_adopt(struct dio_file *file, uint32_t epoch, const char *final_name)
{
    tally.replays++;
    return __real_dio_file_adopt(file, epoch, final_name);
}

void __wrap_dio_destination_job_done(struct dio_destination *destination, struct dio_job *job,
                                     uint64_t time_ns)
{
    tally.takeovers += job->type == DIO_JOB_TAKE_OVER && !job->error;
    tally.fenced += job->error == DIO_ERROR_FENCED;
    __real_dio_destination_job_done(destination, job, time_ns);
}

int __real_dio_segments_filter(const struct dio_segments *segments,
                               bool (*is_wanted)(void *, const struct dio_record *), void *context);

int __wrap_dio_segments_filter(const struct dio_segments *segments,
                               bool (*is_wanted)(void *, const struct dio_record *), void *context)
{
    tally.compactions += segments->kind == DIO_LOG_SEGMENT;
    return __real_dio_segments_filter(segments, is_wanted, context);
}

int __real_dio_completion_finish(int fd, struct dio_survey *survey);

int __wrap_dio_completion_finish(int fd, struct dio_survey *survey)
{
    tally.completion_records++;
    return __real_dio_completion_finish(fd, survey);
}

/* The process's threads. */

static void note_claim(struct uplink *uplink, const struct dio_message *message)
{
    enum dio_fetch_kind kind = message->fetch.kind;
    if (message->type == DIO_FETCH && (kind == DIO_FETCH_CLAIM || kind == DIO_FETCH_RELEASE))
        uplink->claims[message->stream.client] = kind == DIO_FETCH_CLAIM;
}

static void submit(struct uplink *uplink, const struct packet *packet)
{
    const struct dio_message *message = &packet->message;
    struct block *block = NULL;
    if (dio_block_length(message) > 0) {
        block = malloc(sizeof *block);
        *block = (struct block){{block->bytes, release}, packet->slot};
        memcpy(block->bytes, packet->payload, BLOCK_BYTES);
    }
    trace_message(this_process->name, message);
    note_claim(uplink, message);
    require(dio_store_submit(uplink->daemon->store, &uplink->link, message,
                             block ? &block->payload : NULL) == 0,
            "a destination found a message senseless");
}

static bool has_ended(const struct uplink *uplink)
{
    return uplink->broken || uplink->daemon->is_closing ||
           (!uplink->server_end && !uplink->down.first);
}

static void *serve_link(void *argument)
{
    struct uplink *uplink = argument;
    struct dio_store *store = uplink->daemon->store;
    uplink->link = (struct dio_store_link){reply, answer};
    dio_store_attach(store, &uplink->link);
    while (!has_ended(uplink)) {
        struct packet packet;
        if (pipe_pop(&uplink->down, &packet))
            submit(uplink, &packet);
        uplink->heartbeat = dio_store_heartbeat(store, &uplink->link);
        task_wait(uplink, now_ns + world.timeout_ns / 32);
    }
    uplink->daemon_end = false;
    dio_store_detach(store, &uplink->link);
    return NULL;
}

static void accept_links(struct daemon *daemon)
{
    for (struct uplink *each = world.uplinks; each; each = each->next) {
        if (each->daemon == daemon && each->daemon_end && !each->thread)
            each->thread = task_start(serve_link, each);
    }
}

static void *run_daemon(void *argument)
{
    struct daemon *daemon = argument;
    daemon->store = dio_store_open(&world.store_config);
    require(daemon->store || disk.has_failed_sync, "a daemon cannot start: %s", dio_error_text());
    if (!daemon->store)
        return NULL;
    for (; !daemon->is_closing; task_wait(daemon, DIO_NEVER))
        accept_links(daemon);
    for (struct uplink *each = world.uplinks; each; each = each->next) {
        if (each->daemon == daemon && each->thread)
            task_join(each->thread);
    }
    dio_store_close(daemon->store);
    return NULL;
}

/* What the driver calls. */

static void start(struct daemon *daemon)
{
    struct process *process = &daemon->process;
    snprintf(process->name, sizeof process->name, "daemon %u", (uint8_t)(daemon - world.daemons));
    process->node = &world.nodes[random_below(world.node_count)];
    process->descriptor_limit = one_in(4) ? 64 : 1 << 16;
    process_start(process, run_daemon, daemon);
    daemon->has_started = true;
    trace(process->name, "starts on node %d", process->node->index);
}

static void wake_links(struct daemon *daemon)
{
    for (struct uplink *each = world.uplinks; each; each = each->next) {
        if (each->daemon != daemon || !each->daemon_end)
            continue;
        if (!each->thread)
            process_signal_all(&daemon->process, daemon);
        else if ((each->down.first || has_ended(each)) && !one_in(4))
            process_signal_all(&daemon->process, each);
    }
}

bool daemon_step(struct daemon *daemon)
{
    struct process *process = &daemon->process;
    if (!is_awake(daemon->life))
        return false;
    if (!daemon->has_started)
        start(daemon);
    wake_links(daemon);
    uint64_t calls = disk_tally.calls;
    if (process_run(process) && process_has_ended(process)) {
        require(dio_list_empty(&process->allocations), "a store that is closed keeps memory");
        require(descriptors_count(process) == 0, "a store that is closed keeps descriptors");
        daemon_kill(daemon);
    }
    return disk_tally.calls != calls;
}

bool daemon_answers(const struct daemon *daemon)
{
    return is_awake(daemon->life) && daemon->store && !daemon->is_closing;
}

void daemon_close(struct daemon *daemon)
{
    if (!daemon->has_started)
        return;
    trace(daemon->process.name, "is told to stop");
    daemon->is_closing = true;
    process_signal_all(&daemon->process, daemon);
}

void daemon_kill(struct daemon *daemon)
{
    if (!daemon->has_started)
        return;
    trace(daemon->process.name, "ends");
    for (struct uplink *each = world.uplinks; each; each = each->next) {
        if (each->daemon == daemon) {
            each->daemon_end = false;
            each->thread = NULL;
        }
    }
    world.has_lost_daemon |= !process_has_ended(&daemon->process);
    world.lease_lost_ns = now_ns;
    process_kill(&daemon->process);
    *daemon = (struct daemon){daemon->life};
}

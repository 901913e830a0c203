/* The progress thread: it joins a server, announces what has been written, lets the server pull it,
 * and hears the answers. It sleeps whenever there is nothing to do. */
#include "base/clock.h"
#include "base/copy.h"
#include "base/system.h"
#include "base/units.h"
#include "client/client.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

/* How much lent memory to checksum before sending the requests, so that pulls overlap with that. */
#define TURN_BYTES (2 * DIO_MIB)

/* A server connects over the fabric when a client joins, while the application still computes. */
#define CONNECTING_NS (2 * DIO_SECOND_NS)

struct progress {
    dart_client *client;
    struct dio_session *session;
    uint64_t checksummed_bytes; /* in this turn */
    uint64_t connecting_until_ns;
    bool more_to_do;
    bool finished_a_stream; /* since the application was last woken */
    bool heard;             /* or said something, since the fabric was last asked */
};

static int explain_timeout(const dart_client *client, const struct dio_outcome *outcome)
{
    char obstacle[2 * DIO_ERROR_TEXT_BYTES];
    const char *server = client->server.text, *destination = outcome->reason;
    if (outcome->obstacle == DIO_OBSTACLE_DESTINATION_SLOW)
        snprintf(obstacle, sizeof obstacle, "the server at %s waits for %s", server, destination);
    else if (outcome->obstacle == DIO_OBSTACLE_DESTINATION_DOWN)
        snprintf(obstacle, sizeof obstacle, "the server at %s cannot reach %s", server,
                 destination);
    else if (outcome->obstacle == DIO_OBSTACLE_FABRIC)
        snprintf(obstacle, sizeof obstacle, "the server at %s cannot read this client's memory",
                 server);
    else if (outcome->obstacle == DIO_OBSTACLE_SERVER_SILENT)
        snprintf(obstacle, sizeof obstacle, "the server at %s does not answer", server);
    else
        snprintf(obstacle, sizeof obstacle, "there is no server (%s)", client->join_failure);
    return dio_fail(
        -ETIMEDOUT, "%s: no progress for %s: %s", outcome->name,
        dio_format_quantity(client->settings.core.timeout_ns, DIO_QUANTITY_NANOSECONDS).text,
        obstacle);
}

int dio_explain(const dart_client *client, const struct dio_outcome *outcome)
{
    if (outcome->timed_out)
        return explain_timeout(client, outcome);
    /* To the application -EAGAIN means "still pending", whatever a file system meant by it. */
    int error = outcome->error == -EAGAIN ? -EIO : outcome->error;
    return dio_fail(error, "%s: %s", outcome->name, outcome->reason);
}

static void record(dart_client *client, const struct dio_outcome *outcome)
{
    if (outcome->error == 0) {
        double lag_s = (double)outcome->commit_lag_ns / 1e9;
        if (lag_s > client->stats.commit_lag_max_s)
            client->stats.commit_lag_max_s = lag_s;
        client->stats.streams_committed++;
    } else if (outcome->error != DIO_ERROR_ABORTED) { /* an aborted stream has no ticket */
        int error = dio_explain(client, outcome);
        dio_failures_add(&client->failures, outcome->ticket, error, dio_error_text());
        client->stats.streams_failed++;
    }
}

/* These functions are entered and left with the lock held, and drop it around slow work. */

static void leave(struct progress *progress, bool orderly, enum dio_departure why)
{
    dart_client *client = progress->client;
    pthread_mutex_unlock(&client->lock);
    dio_session_leave(progress->session, orderly);
    pthread_mutex_lock(&client->lock);
    snprintf(client->join_failure, sizeof client->join_failure, "the connection to %s ended",
             progress->session->address.text);
    dio_failover_left(&progress->session->failover, why, dio_now_ns());
    dio_client_disconnected(client->core, dio_now_ns());
}

/* A stream that is closed outlives its process only if a local server has the memory by then. */
static uint64_t next_attempt_ns(const struct progress *progress)
{
    const dart_client *client = progress->client;
    bool is_needed =
        dio_client_deadline_ns(client->core) != DIO_NEVER || dio_memory_is_shared(&client->memory);
    return dio_failover_due_ns(&progress->session->failover, is_needed);
}

static void try_to_join(struct progress *progress)
{
    dart_client *client = progress->client;
    pthread_mutex_unlock(&client->lock);
    int error = dio_session_try_join(progress->session);
    pthread_mutex_lock(&client->lock);
    client->join_error = error;
    if (progress->session->is_joined) {
        client->server = progress->session->address;
        if (!client->joined_once && dio_memory_is_shared(&client->memory))
            dio_client_serve_in_place(client->core, &client->memory.in_place);
        dio_client_connected(client->core, progress->session->block_bytes, dio_now_ns());
        client->joined_once = true;
        if (progress->session->fabric && dio_fabric_takes_connections(progress->session->fabric))
            progress->connecting_until_ns = dio_now_ns() + CONNECTING_NS;
    } else {
        snprintf(client->join_failure, sizeof client->join_failure, "%s", dio_error_text());
    }
}

static void listen_to_server(struct progress *progress)
{
    int error = 0;
    while (!error) {
        struct dio_message message;
        pthread_mutex_unlock(&progress->client->lock);
        error = dio_channel_receive(&progress->session->channel, &message);
        pthread_mutex_lock(&progress->client->lock);
        if (!error) {
            error = dio_client_receive(progress->client->core, &message, dio_now_ns());
            progress->heard |= message.type != DIO_HEARTBEAT;
        }
    }
    if (error != -EAGAIN)
        leave(progress, false, DIO_LEFT_BY_FAULT);
}

/* The memory stays put without the lock, for only this thread lets go of any. */
static void take_checksum(struct progress *progress, const uint8_t *memory,
                          struct dio_extent *extent)
{
    pthread_mutex_unlock(&progress->client->lock);
    extent->checksum = dio_checksum(memory + extent->address, extent->length);
    pthread_mutex_lock(&progress->client->lock);
    progress->checksummed_bytes += extent->length;
}

/* Makes a lent extent one of the client's own memory. */
static void bounce(struct progress *progress, struct dio_client_action *action)
{
    struct dio_client_memory *memory = &progress->client->memory;
    struct dio_extent *extent = &action->message.extent;
    const struct dio_loan *loan = action->loan;
    pthread_mutex_unlock(&progress->client->lock);
    uint8_t *place = dio_memory_bounce(memory, action->bounce_start, extent->length);
    struct dio_hasher hasher;
    dio_hasher_reset(&hasher);
    dio_copy_and_hash(place, loan->memory + extent->address, extent->length, &hasher);
    pthread_mutex_lock(&progress->client->lock);
    extent->checksum = dio_hasher_checksum(&hasher);
    extent->address = (uint64_t)(place - memory->buffer);
    action->loan = NULL;
    progress->checksummed_bytes += extent->length;
}

static int register_loan(struct progress *progress, struct dio_loan *loan)
{
    pthread_mutex_unlock(&progress->client->lock);
    int error =
        dio_fabric_register(progress->session->fabric, loan->memory, loan->size, &loan->region);
    pthread_mutex_lock(&progress->client->lock);
    return error;
}

static int describe_extent(struct progress *progress, struct dio_client_action *action)
{
    const struct dio_client_memory *memory = &progress->client->memory;
    if (action->loan && dio_memory_is_shared(memory))
        bounce(progress, action);
    struct dio_loan *loan = action->loan;
    struct dio_extent *extent = &action->message.extent;
    int error = loan && !loan->region.registration ? register_loan(progress, loan) : 0;
    if (extent->checksum == DIO_NO_CHECKSUM)
        take_checksum(progress, loan ? loan->memory : memory->buffer, extent);
    const struct dio_region *region = loan ? &loan->region : &progress->session->buffer_region;
    extent->address += region->address;
    extent->key = region->key;
    progress->heard = true;
    return error;
}

static int describe_landing(struct progress *progress, struct dio_fetch *fetch)
{
    const struct dio_client_memory *memory = &progress->client->memory;
    struct dio_fabric *fabric = progress->session->fabric;
    struct dio_region *region = &progress->session->landing_region;
    int error = 0;
    if (fabric && !region->registration)
        error = dio_fabric_register_landing(fabric, memory->landing, memory->landing_bytes, region);
    fetch->address += region->address;
    fetch->key = region->key;
    progress->heard = true;
    return error;
}

static void send_message(struct progress *progress, struct dio_client_action *action)
{
    struct dio_message *message = &action->message;
    int error = 0;
    if (message->type == DIO_EXTENT)
        error = describe_extent(progress, action);
    if (message->type == DIO_FETCH && message->fetch.length > 0)
        error = describe_landing(progress, &message->fetch);
    if (error && message->type == DIO_FETCH)
        dio_client_unsent_fetch(progress->client->core, action, error, dio_error_text());
    else if (error)
        dio_client_fail(progress->client->core, action->stream, error, dio_error_text(),
                        dio_now_ns());
    else if (dio_channel_queue(&progress->session->channel, message) != 0)
        leave(progress, false, DIO_LEFT_BY_FAULT);
}

static void disconnect(struct progress *progress, const struct dio_client_action *action)
{
    struct dio_session *session = progress->session;
    snprintf(session->suggested.text, sizeof session->suggested.text, "%s", action->address);
    leave(progress, action->orderly,
          action->address[0] ? DIO_LEFT_FOR_ANOTHER : DIO_LEFT_BY_CHOICE);
}

static void act(struct progress *progress)
{
    dart_client *client = progress->client;
    struct dio_client_action action;
    progress->checksummed_bytes = 0;
    while (progress->checksummed_bytes < TURN_BYTES &&
           dio_client_next_action(client->core, &action, dio_now_ns())) {
        switch (action.type) {
        case DIO_CLIENT_SEND:
            send_message(progress, &action);
            break;
        case DIO_CLIENT_RETURN_LOAN:
            dio_fabric_deregister(&((struct dio_loan *)action.loan)->region);
            free(action.loan);
            break;
        case DIO_CLIENT_FINISHED:
            record(client, &action.outcome);
            progress->finished_a_stream = true;
            break;
        case DIO_CLIENT_DISCONNECT:
            disconnect(progress, &action);
            break;
        }
    }
    progress->more_to_do = progress->checksummed_bytes >= TURN_BYTES;
}

/* Sends what is queued, lets the fabric work, and sleeps until there is more. Returns false if the
 * connection broke. */
static bool serve_and_sleep(struct progress *progress, bool expects_pulls, uint64_t deadline_ns)
{
    struct dio_session *session = progress->session;
    int flushed = session->is_joined ? dio_channel_flush(&session->channel) : 0;
    if (flushed && flushed != -EAGAIN)
        return false;
    if (!progress->more_to_do && dio_memory_fault_in_more(&progress->client->memory))
        deadline_ns = 0;
    struct pollfd watched[] = {
        {progress->client->alarm, POLLIN},
        {session->channel.socket, flushed ? POLLIN | POLLOUT : POLLIN},
        {-1, POLLIN},
    };
    do { /* the fabric's work alone is no reason to take the lock and wake the application */
        struct dio_fabric_sleep sleep = {-1, DIO_NEVER};
        if (session->fabric && (expects_pulls || dio_now_ns() < progress->connecting_until_ns))
            sleep = dio_fabric_progress(session->fabric, progress->heard);
        progress->heard = false;
        watched[2].fd = sleep.fd;
        dio_poll_until(watched, DIO_COUNT(watched), dio_min(deadline_ns, sleep.until_ns));
    } while (!watched[0].revents && !watched[1].revents && dio_now_ns() < deadline_ns);
    if (watched[0].revents)
        dio_event_clear(progress->client->alarm);
    return true;
}

static void rest(struct progress *progress)
{
    dart_client *client = progress->client;
    uint64_t deadline_ns = progress->more_to_do ? 0 : dio_client_deadline_ns(client->core);
    if (!progress->session->is_joined)
        deadline_ns = dio_min(deadline_ns, next_attempt_ns(progress));
    bool expects_pulls = dio_client_expects_pulls(client->core);
    client->asleep_until_ns = deadline_ns;
    client->alarm_ns = DIO_NEVER;
    client->hurried = false;
    pthread_mutex_unlock(&client->lock);
    bool connected = serve_and_sleep(progress, expects_pulls, deadline_ns);
    pthread_mutex_lock(&client->lock);
    client->asleep_until_ns = 0;
    if (!connected)
        leave(progress, false, DIO_LEFT_BY_FAULT);
}

/* A thread that waits for a commit is not woken by every block. One in dart_init or dart_finalize
 * waits for what happens when there is no stream. */
static void wake_application(struct progress *progress)
{
    dart_client *client = progress->client;
    if (progress->finished_a_stream || client->waiting_writers + client->waiting_readers > 0 ||
        dio_client_unfinished_streams(client->core) == 0)
        pthread_cond_broadcast(&client->changed);
    progress->finished_a_stream = false;
}

void *dio_progress_run(void *argument)
{
    dart_client *client = argument;
    struct progress progress = {client, &client->session};
    pthread_mutex_lock(&client->lock);
    while (!client->stopping && !client->join_error) {
        if (!client->session.is_joined && dio_now_ns() >= next_attempt_ns(&progress))
            try_to_join(&progress);
        if (client->session.is_joined)
            listen_to_server(&progress);
        dio_client_tick(client->core, dio_now_ns());
        act(&progress);
        progress.more_to_do |= dio_windows_close_failed(client);
        progress.more_to_do |= dio_deliver_for_suspended(client);
        wake_application(&progress);
        if (!client->stopping && !client->join_error)
            rest(&progress);
    }
    pthread_mutex_unlock(&client->lock);
    dio_session_leave(&client->session, true);
    return NULL;
}

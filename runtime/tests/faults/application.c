/* An application with a few threads that write, patch, lend, close and abort, and its libdartio. */
#include "world.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void application_start(struct application *application, int index)
{
    application->index = index;
    application->life.running = true;
    application->streams_to_open = 1 + random_below(STREAMS_MAX);
    application->reads_to_start = random_below(READS_MAX + 1);
    application->config = (struct dio_client_config){
        .id = (uint64_t)index + 1,
        .first_serial = UINT64_MAX - 2, /* wraps */
        .buffer_bytes = BUFFER_BYTES_MAX - random_below(BUFFER_BYTES_MAX - 4),
        .timeout_ns = TIMEOUT_NS,
        .ack_mode = one_in(5) ? DIO_ACK_STAGED : DIO_ACK_DURABLE,
    };
    application->failover = (struct dio_failover){TIMEOUT_NS, .has_joined = true};
    application->core = dio_client_create(&application->config);
    dio_client_connected(application->core, BLOCK_BYTES, world.now_ns);
    dio_client_disconnected(application->core, world.now_ns);
}

static uint64_t ticket_of(const struct application *application, const struct thread *thread)
{
    return dio_client_outcome(application->core, thread->stream).ticket;
}

static void end_stream(struct application *application, struct thread *thread, bool abort)
{
    if (abort) {
        dio_client_abort(application->core, thread->stream, world.now_ns);
    } else {
        if (thread->done == thread->unwritten.size)
            checker_closed(application, ticket_of(application, thread), thread->name,
                           &thread->contents);
        dio_client_close(application->core, thread->stream, world.now_ns);
    }
    *thread = (struct thread){0};
}

static void continue_write(struct application *application, struct thread *thread)
{
    struct dio_span *span = &thread->span;
    if (thread->copying) {
        memcpy(application->buffer + span->start, thread->unwritten.bytes + thread->done,
               span->size_bytes);
        dio_client_filled(application->core, thread->stream, span->size_bytes, world.now_ns);
        thread->done += span->size_bytes;
        thread->copying = false;
        world.returned_ns = world.now_ns;
        return;
    }
    uint64_t left = thread->unwritten.size - thread->done;
    bool would_block = dio_client_would_block(application->core, left);
    int error = dio_client_reserve(application->core, thread->stream, thread->offset + thread->done,
                                   left, span, world.now_ns);
    require(error != -EAGAIN || would_block, "a write waits although would_block said no");
    require(error || span->start + span->size_bytes <= application->config.buffer_bytes,
            "a span lies outside the buffer");
    thread->copying = error == 0;
    if (thread->waiting != (error == -EAGAIN))
        (thread->waiting ? dio_client_end_wait : dio_client_begin_wait)(application->core);
    thread->waiting = error == -EAGAIN;
    if (error && error != -EAGAIN)
        end_stream(application, thread, false);
}

static void lend(struct application *application, struct thread *thread)
{
    struct loan *loan = &application->loans[application->loan_count];
    memcpy(loan->bytes, thread->unwritten.bytes, thread->unwritten.size);
    loan->ticket = ticket_of(application, thread);
    if (dio_client_lend(application->core, thread->stream, thread->offset, thread->unwritten.size,
                        loan, world.now_ns) != 0) {
        end_stream(application, thread, false);
        return;
    }
    application->loan_count++;
    thread->done = thread->unwritten.size;
}

static void start_write(struct application *application, struct thread *thread)
{
    uint64_t size = 1 + random_below(one_in(2) ? 4 : 3 * BLOCK_BYTES);
    bool patch = one_in(3) || thread->append_offset + size > FILE_BYTES;
    thread->offset = patch ? random_below(dio_min(thread->contents.size + 8, FILE_BYTES - size) + 1)
                           : thread->append_offset;
    thread->append_offset += patch ? 0 : size;
    thread->unwritten.size = size;
    thread->done = 0;
    for (uint64_t i = 0; i < size; i++)
        thread->unwritten.bytes[i] = (uint8_t)(1 + random_below(255));
    memcpy(thread->contents.bytes + thread->offset, thread->unwritten.bytes, size);
    thread->contents.size = dio_max(thread->contents.size, thread->offset + size);
    if (one_in(5) && application->loan_count < LOANS_MAX)
        lend(application, thread);
}

static bool run_thread(struct application *application, struct thread *thread)
{
    if (!thread->stream) {
        if (application->streams_to_open == 0)
            return false;
        application->streams_to_open--;
        dio_client_set_phase(application->core, one_in(3)); /* the last one never ends */
        thread->name = (int)random_below(NAMES);
        struct path path = final_path(application->index, thread->name);
        require(dio_client_open(application->core, path.name, &thread->stream) == 0, "open failed");
    } else if (thread->done < thread->unwritten.size) {
        continue_write(application, thread);
        return thread->copying;
    } else if (one_in(6)) {
        end_stream(application, thread, one_in(8));
    } else {
        start_write(application, thread);
    }
    return true;
}

static void hang_up(struct application *application, enum dio_departure why)
{
    application->connection->client_end = false;
    dio_failover_left(&application->failover, why, world.now_ns);
    application->connection = NULL;
    memset(application->places, 0, sizeof application->places);
    dio_client_disconnected(application->core, world.now_ns);
}

/* An address is a server's number. */
static void leave(struct application *application, const char *address)
{
    if (address[0])
        application->suggested = &world.stagings[address[0] - '0'];
    hang_up(application, address[0] ? DIO_LEFT_FOR_ANOTHER : DIO_LEFT_BY_CHOICE);
}

static void send(struct application *application, struct dio_client_action *action)
{
    struct dio_extent *extent = &action->message.extent;
    if (action->message.type == DIO_EXTENT) {
        const struct loan *loan = action->loan;
        extent->key = loan ? (uint64_t)(loan - application->loans) + 1 : 0;
        extent->checksum =
            checksum((loan ? loan->bytes : application->buffer) + extent->address, extent->length);
    }
    if (action->message.type == DIO_FETCH && action->message.fetch.length > 0)
        landing_offer(application, &action->message);
    if (!application->connection->broken)
        pipe_push(&application->connection->down, &action->message);
}

static void finish(struct application *application, const struct dio_outcome *outcome)
{
    for (uint64_t i = 0; i < application->loan_count; i++) {
        struct loan *loan = &application->loans[i];
        loan->reused |= loan->ticket == outcome->ticket;
        require(!loan->reused || loan->returned, "a stream finished before its loans came back");
    }
    world.returned_ns = world.now_ns;
    checker_finished(application, outcome);
}

static bool act(struct application *application)
{
    struct dio_client_action action;
    if (!dio_client_next_action(application->core, &action, world.now_ns))
        return false;
    if (action.type == DIO_CLIENT_SEND)
        send(application, &action);
    else if (action.type == DIO_CLIENT_RETURN_LOAN)
        ((struct loan *)action.loan)->returned = true;
    else if (action.type == DIO_CLIENT_FINISHED)
        finish(application, &action.outcome);
    else
        leave(application, action.address);
    return true;
}

static void attach(struct application *application, struct staging *staging)
{
    tally.failovers += application->joined && application->joined != staging;
    application->joined = staging;
    struct connection *connection = calloc(1, sizeof *connection);
    *connection = (struct connection){world.connections, .application = application,
                                      .staging = staging, .client_end = true, .server_end = true};
    struct dio_join request = {TIMEOUT_NS, .ack_mode = (uint8_t)application->config.ack_mode};
    connection->peer = dio_server_add_peer(staging->core, &request, connection);
    world.connections = application->connection = connection;
    dio_client_connected(application->core, BLOCK_BYTES, world.now_ns);
}

static enum dio_join_result try_next_server(struct application *application)
{
    if (world.contact_count == 0)
        return DIO_JOIN_FAILED;
    struct dio_join_target target = dio_failover_choose(&application->failover, world.contact_count,
                                                        contact_find(application->joined));
    struct staging *staging =
        target.index == DIO_SUGGESTED_SERVER ? application->suggested : world.contact[target.index];
    if (!staging_answers(staging))
        return DIO_JOIN_FAILED;
    application->suggested = target.assigned ? staging : group_assign(staging);
    if (application->suggested != staging) {
        tally.redirects++;
        return DIO_JOIN_REDIRECTED;
    }
    attach(application, staging);
    return DIO_JOINED;
}

static bool join(struct application *application)
{
    bool is_needed = dio_client_deadline_ns(application->core) != DIO_NEVER;
    if (world.now_ns < dio_failover_due_ns(&application->failover, is_needed))
        return false;
    enum dio_join_result result = try_next_server(application);
    require(!dio_failover_tried(&application->failover, result, world.now_ns),
            "a client gives up looking for a server");
    return result == DIO_JOINED;
}

static bool listen(struct application *application)
{
    struct connection *connection = application->connection;
    struct packet packet;
    if (pipe_pop(&connection->up, &packet)) {
        trace_message("client", &packet.message);
        if (packet.message.type == DIO_FETCHED || packet.message.type == DIO_REWIND)
            landing_withdraw(application, packet.message.stream);
        require(dio_client_receive(application->core, &packet.message, world.now_ns) == 0,
                "a client found its server's message senseless");
        return true;
    }
    bool ended = !connection->server_end || connection->broken;
    if (ended)
        hang_up(application, DIO_LEFT_BY_FAULT);
    return ended;
}

bool application_step(struct application *application)
{
    if (!is_awake(&application->life))
        return false;
    bool moved = run_thread(application, &application->threads[random_below(THREADS)]);
    moved |= readers_step(application);
    moved |= application->connection ? listen(application) : join(application);
    dio_client_tick(application->core, world.now_ns);
    while (!one_in(8) && act(application))
        moved = true;
    return moved;
}

bool application_is_done(const struct application *application)
{
    return !application->life.running ||
           (application->streams_to_open == 0 && readers_are_idle(application) &&
            dio_client_unfinished_streams(application->core) == 0);
}

void application_kill(struct application *application)
{
    if (application->connection)
        application->connection->client_end = false;
    readers_kill(application);
    application->core = NULL;
    application->life.running = false;
}

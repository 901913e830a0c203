/* An application's libdartio: the core's client, and its connection. */
#include "world.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void provide_memory(struct application *application)
{
    struct memory *memory = calloc(1, sizeof *memory);
    memory->next = world.memories;
    memory->rank = application->config.rank;
    world.memories = application->memory = memory;
    if (world.is_local)
        dio_client_serve_in_place(
            application->core,
            &(struct dio_in_place_config){4,
                                          BOUNCE_BYTES - random_below(BOUNCE_BYTES - 2),
                                          {memory->log, sizeof memory->log}});
}

void application_start(struct application *application, struct dio_client_config identity)
{
    *application = (struct application){.life.running = true, .config = identity};
    struct dio_client_config *config = &application->config;
    config->id = ++world.clients_started;
    config->first_serial = FIRST_SERIAL;
    config->buffer_bytes = BUFFER_BYTES_MAX - random_below(BUFFER_BYTES_MAX - 4);
    config->timeout_ns = world.timeout_ns;
    config->ack_mode = !world.is_local && one_in(5) ? DIO_ACK_STAGED : DIO_ACK_DURABLE;
    snprintf(application->name, sizeof application->name, "client %u", (uint8_t)config->id);
    application->failover = (struct dio_failover){world.timeout_ns, .has_joined = true};
    application->core = dio_client_create(&application->config);
    provide_memory(application);
    dio_client_connected(application->core, BLOCK_BYTES, now_ns);
    dio_client_disconnected(application->core, now_ns);
}

static void hang_up(struct application *application, enum dio_departure why)
{
    world.hung_up_ns = now_ns;
    dio_intent_log_entrust(bequest_of(application->connection).log, 0);
    application->connection->client_end = false;
    dio_failover_left(&application->failover, why, now_ns);
    application->connection = NULL;
    memset(application->places, 0, sizeof application->places);
    dio_client_disconnected(application->core, now_ns);
}

/* An address is a server's number. */
static void leave(struct application *application, const char *address)
{
    if (address[0])
        application->suggested = &world.stagings[address[0] - '0'];
    hang_up(application, address[0] ? DIO_LEFT_FOR_ANOTHER : DIO_LEFT_BY_CHOICE);
}

static void describe_extent(struct application *application, struct dio_client_action *action)
{
    struct dio_extent *extent = &action->message.extent;
    const struct loan *loan = action->loan;
    uint8_t *memory = application->memory->bytes;
    if (loan && world.is_local) {
        uint64_t address = BUFFER_BYTES_MAX + action->bounce_start;
        require(action->bounce_start + extent->length <= BOUNCE_BYTES, "a bounce lies outside");
        memcpy(memory + address, loan->bytes + extent->address, extent->length);
        extent->address = address;
        loan = NULL;
    }
    extent->key = loan ? (uint64_t)(loan - application->loans) + 1 : 0;
    uint64_t checksum =
        dio_checksum((loan ? loan->bytes : memory) + extent->address, extent->length);
    require(extent->checksum == (action->loan ? DIO_NO_CHECKSUM : checksum),
            "an extent lacks the checksum that was taken as it was written");
    extent->checksum = checksum;
}

static void send(struct application *application, struct dio_client_action *action)
{
    if (action->message.type == DIO_EXTENT)
        describe_extent(application, action);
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
    world.returned_ns = now_ns;
    if (outcome->error)
        checker_stream_failed(application, outcome);
    else
        world.program->committed(application, outcome);
}

static bool act(struct application *application)
{
    struct dio_client_action action;
    if (!dio_client_next_action(application->core, &action, now_ns))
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
    *connection = (struct connection){world.connections,  .application = application,
                                      .staging = staging, .memory = application->memory,
                                      .client_end = true, .server_end = true};
    struct dio_join request = {world.timeout_ns, .ack_mode = (uint8_t)application->config.ack_mode};
    connection->peer = dio_server_add_peer(staging->core, &request, connection);
    world.connections = application->connection = connection;
    connection->token = ++application->memory->shares;
    dio_intent_log_entrust(bequest_of(connection).log, connection->token);
    dio_client_connected(application->core, BLOCK_BYTES, now_ns);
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
    if (now_ns < dio_failover_due_ns(&application->failover, is_needed))
        return false;
    enum dio_join_result result = try_next_server(application);
    require(!dio_failover_tried(&application->failover, result, now_ns),
            "a client gives up looking for a server");
    return result == DIO_JOINED;
}

static bool listen(struct application *application)
{
    struct connection *connection = application->connection;
    struct packet packet;
    if (pipe_pop(&connection->up, &packet)) {
        trace_message(application->name, &packet.message);
        if (packet.message.type == DIO_FETCHED || packet.message.type == DIO_REWIND)
            landing_withdraw(application, packet.message.stream);
        require(dio_client_receive(application->core, &packet.message, now_ns) == 0,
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
    bool moved = world.program->step_application(application);
    if (!application->core) /* it has ended */
        return true;
    moved |= application->connection ? listen(application) : join(application);
    dio_client_tick(application->core, now_ns);
    while (!one_in(8) && act(application))
        moved = true;
    return moved;
}

void application_kill(struct application *application)
{
    if (!application->core)
        return;
    trace(application->name, "ends");
    application->memory->is_orphaned = true;
    if (application->connection) {
        application->connection->client_end = false;
        application->connection->has_died = true;
    }
    readers_kill(application);
    application->core = NULL;
    application->connection = NULL;
    application->life.running = false;
}

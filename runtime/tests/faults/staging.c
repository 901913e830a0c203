/* A server, on a fabric that is as untrustworthy as the real ones. */
#include "core/server_surrogate.h"
#include "world.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void require_unused(const struct staging *staging, struct dio_slot_ref slot)
{
    require(!staging->pulls[slot.index].in_flight && !staging->sending[slot.index],
            "a buffer is used twice");
}

static void start_pull(struct staging *staging, const struct dio_server_action *action)
{
    struct pull *pull = &staging->pulls[action->slot.index];
    require_unused(staging, action->slot);
    *pull = (struct pull){
        true, action->type == DIO_SERVER_PUSH, action->slot, action->user, action->message, now_ns};
    if (take_fault(&world.stalled_pulls))
        pull->lands_ns += 1200 * DIO_MILLISECOND_NS;
}

static void transfer_in_place(struct staging *staging, const struct dio_server_action *action)
{
    const struct connection *connection = action->user;
    const struct dio_extent *extent = &action->message.extent;
    require_unused(staging, action->slot);
    if (action->type == DIO_SERVER_PULL) {
        require(extent->address + extent->length <= sizeof connection->memory->bytes &&
                    extent->checksum != DIO_NO_CHECKSUM,
                "a block cannot be taken in place");
        staging->in_place[action->slot.index] = connection->memory->bytes + extent->address;
    } else if (connection->client_end) {
        memcpy(landing_place(connection->application, &action->message),
               staging->slots[action->slot.index], extent->length);
    }
    dio_server_pull_done(staging->core, action->slot, true, now_ns);
}

static const uint8_t *source_of(const struct application *application,
                                const struct dio_extent *extent)
{
    if (extent->key == 0)
        return application->memory->bytes + extent->address;
    const struct loan *loan = &application->loans[extent->key - 1];
    require(!loan->reused, "lent memory was read after its stream's result");
    return loan->bytes + extent->address;
}

/* A dead client's memory gives an error, silence, or success with nothing in it. */
static bool land_pull(struct staging *staging, struct pull *pull)
{
    struct application *application = pull->connection->application;
    const struct dio_extent *extent = &pull->message.extent;
    uint8_t *slot = staging->slots[pull->slot.index], *target = slot;
    bool succeeded = !take_fault(&world.failed_pulls);
    if (!pull->connection->client_end) {
        if (one_in(3)) {
            pull->lands_ns = DIO_NEVER;
            return false;
        }
        succeeded = one_in(2);
    } else if (!is_awake(&application->life)) {
        return false;
    } else if (pull->is_push) {
        target = memcpy(landing_place(application, &pull->message), slot, extent->length);
    } else {
        memcpy(slot, source_of(application, extent), extent->length);
    }
    if (take_fault(&world.corruptions) || (pull->is_push && one_in(50)))
        target[0] ^= 1;
    pull->in_flight = false;
    dio_server_pull_done(staging->core, pull->slot, succeeded, now_ns);
    if (one_in(10)) /* an earlier completion comes again */
        dio_server_pull_done(staging->core, staging->last_pulled, one_in(2), now_ns);
    staging->last_pulled = pull->slot;
    return true;
}

static bool run_fabric(struct staging *staging)
{
    if (staging->reopening && one_in(3)) {
        memset(staging->pulls, 0, sizeof staging->pulls);
        staging->reopening = false;
        tally.reopens++;
        dio_server_fabric_reopened(staging->core, now_ns);
        return true;
    }
    bool moved = false;
    for (size_t i = 0; i < SLOTS_MAX; i++) {
        struct pull *pull = &staging->pulls[i];
        if (pull->in_flight && pull->lands_ns <= now_ns)
            moved |= !one_in(3) || land_pull(staging, pull);
    }
    return moved;
}

static void drop_uplink(struct staging *staging)
{
    staging->uplink->server_end = false;
    staging->uplink = NULL;
    memset(staging->sending, 0, sizeof staging->sending);
    dio_server_uplink_down(staging->core, 0, now_ns);
}

static bool connect_uplink(struct staging *staging)
{
    if (now_ns < staging->reconnect_ns)
        return false;
    staging->reconnect_ns = now_ns + DIO_RECONNECT_NS;
    if (!daemon_answers(staging->daemon))
        return false;
    struct uplink *uplink = calloc(1, sizeof *uplink);
    *uplink = (struct uplink){world.uplinks, .daemon = staging->daemon, .server_end = true,
                              .daemon_end = true, .heartbeat.type = DIO_HEARTBEAT};
    world.uplinks = staging->uplink = uplink;
    dio_server_uplink_up(staging->core, 0, now_ns);
    return true;
}

static bool send_down(struct staging *staging)
{
    struct packet packet;
    if (!pipe_pop(&staging->uplink->unsent, &packet))
        return false;
    struct packet *sent = pipe_push(&staging->uplink->down, &packet.message);
    sent->slot = packet.slot;
    if (packet.message.type == DIO_EXTENT) {
        memcpy(sent->payload,
               world.is_local ? staging->in_place[packet.slot.index]
                              : staging->slots[packet.slot.index],
               packet.message.extent.length);
        staging->sending[packet.slot.index] = false;
        for (uint64_t times = one_in(10) ? 2 : 1; times > 0; times--)
            dio_server_send_done(staging->core, packet.slot, now_ns);
    }
    return true;
}

static void load(struct staging *staging, const struct packet *answer)
{
    require(staging->sending[answer->slot.index], "a buffer is loaded that was not set aside");
    memcpy(staging->slots[answer->slot.index], answer->payload, BLOCK_BYTES);
    staging->sending[answer->slot.index] = false;
}

static bool run_uplink(struct staging *staging)
{
    struct uplink *uplink = staging->uplink;
    if (!uplink)
        return connect_uplink(staging);
    struct packet packet = {.message = uplink->heartbeat};
    bool replied = pipe_pop(&uplink->up, &packet);
    if (!replied && (!uplink->daemon_end || uplink->broken)) {
        drop_uplink(staging);
        return true;
    }
    if (packet.fills_slot)
        load(staging, &packet);
    if (replied || is_awake(staging->daemon->life))
        dio_server_uplink_receive(staging->core, 0, &packet.message, now_ns);
    bool has_room = !uplink->down.first || !uplink->down.first->next || one_in(4);
    return (has_room && send_down(staging)) || replied;
}

static void drop_client(struct staging *staging, struct connection *connection)
{
    connection->server_end = false;
    dio_server_peer_lost(staging->core, connection->peer, now_ns);
}

static void note_outlived(const struct connection *connection)
{
    if (world.program->outlived && !checker_excuses_loss())
        world.program->outlived(connection->memory->rank);
}

/* Returns whether that has changed anything. */
static bool hear_end(struct staging *staging, struct connection *connection)
{
    struct dio_bequest bequest = bequest_of(connection);
    bool was_absent = connection->is_absent;
    int error = -ENOENT;
    connection->server_end = connection->is_absent = false;
    if (world.is_local && connection->memory->is_orphaned)
        error = dio_server_peer_died(staging->core, connection->peer, &bequest, now_ns);
    else if (world.is_local)
        connection->is_absent =
            dio_server_peer_absent(staging->core, connection->peer, &bequest, now_ns) == -EAGAIN;
    if (connection->is_absent)
        return !was_absent;
    require(error == -ENOENT || error == 0, "an intent log is damaged");
    connection->has_surrogate = !error;
    tally.surrogates += !error;
    if (error)
        drop_client(staging, connection);
    if (error && world.is_local && connection->has_died)
        note_outlived(connection);
    return true;
}

static bool listen(struct staging *staging)
{
    bool moved = false;
    for (struct connection *each = world.connections; each; each = each->next) {
        struct packet packet;
        if (each->staging == staging && each->is_absent)
            moved |= hear_end(staging, each);
        if (each->staging != staging || !each->server_end)
            continue;
        if (pipe_pop(&each->down, &packet))
            require(dio_server_receive(staging->core, each->peer, &packet.message, now_ns) == 0,
                    "a server found its client's message senseless");
        else if ((!each->client_end || each->broken) && one_in(4))
            hear_end(staging, each);
        else
            continue;
        moved = true;
    }
    return moved;
}

static void carry_out(struct staging *staging, const struct dio_server_action *action)
{
    struct connection *connection = action->user;
    switch (action->type) {
    case DIO_SERVER_PULL:
    case DIO_SERVER_PUSH:
        (world.is_local ? transfer_in_place : start_pull)(staging, action);
        break;
    case DIO_SERVER_FORWARD:
        pipe_push(&staging->uplink->unsent, &action->message)->slot = action->slot;
        if (dio_block_length(&action->message) > 0) {
            require_unused(staging, action->slot);
            staging->sending[action->slot.index] = true;
        }
        break;
    case DIO_SERVER_TELL:
        require(connection->server_end || connection->is_absent, "a lost client is spoken to");
        if (!connection->broken && !connection->is_absent)
            pipe_push(&connection->up, &action->message);
        break;
    case DIO_SERVER_DROP_PEER:
        if (connection->has_surrogate) {
            drop_client(staging, connection);
            note_outlived(connection);
        } else {
            hear_end(staging, connection);
        }
        break;
    case DIO_SERVER_REPORT_LOSS:
        trace("server", "has lost %s", action->message.text);
        break;
    case DIO_SERVER_FORGET:
        for (size_t i = 0; i < SLOTS_MAX; i++)
            require(!staging->pulls[i].in_flight || staging->pulls[i].connection != connection,
                    "a client is forgotten with a pull in flight");
        connection->peer = NULL;
        break;
    case DIO_SERVER_DROP_LINK:
        drop_uplink(staging);
        break;
    case DIO_SERVER_REOPEN_FABRIC:
        staging->reopening = true;
        break;
    }
}

static void go_down(struct staging *staging)
{
    for (struct connection *each = world.connections; each; each = each->next) {
        if (each->staging == staging) {
            each->server_end = each->is_absent = false;
            each->peer = NULL;
        }
    }
    if (staging->uplink)
        staging->uplink->server_end = false;
    dio_server_destroy(staging->core);
    *staging = (struct staging){{true, now_ns + random_ns(200)}, .daemon = staging->daemon};
}

void staging_kill(struct staging *staging)
{
    go_down(staging);
    if (!world.has_receiver)
        daemon_kill(staging->daemon);
}

static void staging_end(struct staging *staging)
{
    go_down(staging);
    if (!world.has_receiver)
        daemon_close(staging->daemon);
}

bool staging_step(struct staging *staging)
{
    if (!is_awake(&staging->life))
        return false;
    if (!staging->core) {
        if (!world.has_receiver && !daemon_answers(staging->daemon))
            return false;
        staging->core = dio_server_create(&world.server_config);
        staging->last_pulled.index = SLOTS_MAX; /* none yet */
        contact_add(staging);
    }
    election_step(staging);
    bool moved = listen(staging);
    moved |= run_fabric(staging);
    moved |= run_uplink(staging);
    dio_server_tick(staging->core, now_ns);
    struct dio_server_action action = {0};
    while (dio_server_next_action(staging->core, &action, now_ns))
        carry_out(staging, &action);
    if (dio_server_is_drained(staging->core))
        staging_end(staging);
    return moved;
}

/* The server's links to its destinations as they come up and go down. */
#include "core/server_private.h"

#include <errno.h>

void dio_server_init_uplink(struct dio_server *server, uint32_t index)
{
    struct dio_uplink *uplink = &server->uplinks[index];
    uplink->index = index;
    dio_list_init(&uplink->postponed);
    dio_list_init(&uplink->streams);
    dio_list_init(&uplink->held);
    dio_list_init(&uplink->forward);
    dio_scheduler_init(&uplink->pulls, server->config.policy, server->config.block_bytes);
    dio_scheduler_init(&uplink->sends, server->config.policy, server->config.block_bytes);
}

void dio_server_uplink_up(struct dio_server *server, uint32_t index, uint64_t now_ns)
{
    struct dio_uplink *uplink = &server->uplinks[index];
    uplink->up = true;
    uplink->heard_ns = now_ns;
    uplink->destination_progress = 0;
    struct dio_list *lists[] = {&server->busy_peers, &server->idle_peers};
    for (size_t i = 0; i < DIO_COUNT(lists); i++) {
        dio_list_each (peer, lists[i], struct dio_peer, in_server) {
            if (peer->claim.uplink == uplink)
                dio_server_renew_claim(server, peer, now_ns);
        }
    }
}

static void take_down(struct dio_server *server, struct dio_uplink *uplink)
{
    server->stats.links_lost += uplink->up;
    uplink->up = uplink->closing = uplink->to_drop = false;
    dio_list_move_all(&uplink->held, &uplink->postponed);
    dio_list_each (stream, &uplink->streams, struct dio_server_stream, in_uplink) {
        if (stream->stage == DIO_STAGE_HELD)
            continue;
        if (stream->stage != DIO_STAGE_OVER)
            dio_server_stream_end(server, stream, DIO_REWIND, -ECONNRESET, "the link broke");
        stream->to_destination = 0;
        dio_list_remove(&stream->in_forward);
        dio_server_stream_review(server, stream);
    }
}

void dio_server_uplink_down(struct dio_server *server, uint32_t index, uint64_t now_ns)
{
    take_down(server, &server->uplinks[index]);
    dio_server_void_link(server, &server->uplinks[index], now_ns);
}

void dio_server_uplink_receive(struct dio_server *server, uint32_t index,
                               const struct dio_message *message, uint64_t now_ns)
{
    struct dio_uplink *uplink = &server->uplinks[index];
    if (!uplink->up)
        return;
    uplink->heard_ns = now_ns;
    if (message->type == DIO_HEARTBEAT) {
        uplink->progress += message->heartbeat.progress != uplink->destination_progress;
        uplink->destination_progress = message->heartbeat.progress;
    } else if (message->type == DIO_LEAVE && !uplink->closing) {
        /* Only once: a client that has come back could not finish its postponed streams. */
        uplink->closing = true;
        dio_server_dismiss_peers(server, now_ns);
    } else if (message->type == DIO_FETCHED) {
        uplink->progress++;
        dio_server_hear_fetched(server, uplink, message, now_ns);
    } else if (message->type >= DIO_ACK && message->type <= DIO_RESULT) {
        uplink->progress += message->type != DIO_REWIND;
        dio_server_hear_destination(server, uplink, message);
    }
}

bool dio_server_uplinks_are_up(const struct dio_server *server)
{
    for (uint32_t i = 0; i < server->config.uplinks; i++) {
        if (!server->uplinks[i].up)
            return false;
    }
    return true;
}

void dio_server_set_encoders(struct dio_server *server, uint32_t uplink, uint32_t workers)
{
    server->uplinks[uplink].encoders = workers;
}

bool dio_server_next_for_uplink(struct dio_server *server, struct dio_uplink *uplink,
                                struct dio_server_action *action, uint64_t now_ns)
{
    if (uplink->to_drop) {
        take_down(server, uplink);
        action->type = DIO_SERVER_DROP_LINK;
        action->uplink = uplink->index;
        return true;
    }
    return uplink->up && (dio_server_next_forward(server, uplink, action) ||
                          dio_server_next_send(server, uplink, action, now_ns));
}

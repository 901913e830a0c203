/* The server's links to its destinations as they come up and go down. */
#include "core/destination.h"
#include "core/server_private.h"

#include <errno.h>

enum {
    SPARE_BUFFERS_MAX = 8
};

/* Uplinks split the pool, so that a slow receiver does not hold up the local directory. The rest
 * keeps a file whose calls stall from filling the pool, or all that a receiver takes from a link.
 * A receiver's word that a file is ready is a round trip away, so more may go ahead of it. */
static struct dio_uplink_shares shares_of(const struct dio_server_config *config, uint32_t index)
{
    uint64_t buffers = dio_max(1, config->buffers / config->uplinks);
    uint64_t unwritten_blocks =
        dio_min(DIO_LINK_UNWRITTEN_BLOCKS_MAX, DIO_LINK_UNWRITTEN_MAX_BYTES / config->block_bytes);
    return (struct dio_uplink_shares){
        .of_pool = (uint32_t)buffers,
        .until_ready = config->uplink_is_store[index] ? DIO_BLOCKS_IN_LINK
                                                      : (uint32_t)dio_max(1, unwritten_blocks / 2),
        .in_store =
            (uint32_t)dio_min(DIO_WRITES_PER_FILE, dio_max(DIO_BLOCKS_IN_LINK, buffers / 2)),
        .spare = (uint32_t)dio_min(SPARE_BUFFERS_MAX, buffers / 8),
    };
}

void dio_server_init_uplink(struct dio_server *server, uint32_t index)
{
    struct dio_uplink *uplink = &server->uplinks[index];
    uplink->index = index;
    uplink->shares = shares_of(&server->config, index);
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
        uplink->progress += !dio_is_idle_answer(&message->fetched);
        dio_server_hear_fetched(server, uplink, message, now_ns);
    } else if (message->type >= DIO_ACK && message->type <= DIO_RESULT) {
        /* A stream that is rewound again and again gets a new partial file each time. */
        uplink->progress +=
            message->type == DIO_RESULT || (message->type == DIO_ACK && message->ack.durable > 0);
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

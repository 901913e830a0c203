/* The server's clients as they come, go, and are asked to leave. */
#include "core/name.h"
#include "core/server_private.h"

#include <errno.h>
#include <stdlib.h>

void dio_server_free_peer(struct dio_peer *peer)
{
    dio_list_remove(&peer->in_server);
    dio_list_remove(&peer->in_outbox);
    dio_client_destroy(peer->surrogate);
    free(peer);
}

static void ask_to_leave(struct dio_server *server, struct dio_peer *peer)
{
    peer->owes_leave = peer->asked_to_move = true;
    dio_list_enqueue(&server->outbox, &peer->in_outbox);
}

struct dio_peer *dio_server_add_peer(struct dio_server *server, const struct dio_join *join,
                                     void *user)
{
    struct dio_peer *peer = calloc(1, sizeof *peer);
    if (!peer)
        return NULL;
    peer->user = user;
    peer->join = *join;
    peer->holding_since_ns = peer->dismissed_ns = DIO_NEVER;
    dio_list_init(&peer->in_server);
    dio_list_init(&peer->in_outbox);
    dio_list_init(&peer->in_surrogates);
    dio_list_init(&peer->streams);
    for (size_t i = 0; i < DIO_UPLINKS_MAX; i++)
        dio_scheduler_init(&peer->parked[i], server->config.policy, server->config.block_bytes);
    dio_list_move_to_end(&server->idle_peers, &peer->in_server);
    server->stats.clients++;
    return peer;
}

/* As if the client had left and come back. */
static void hear_rejoin(struct dio_server *server, struct dio_peer *peer, uint64_t now_ns)
{
    dio_server_reset_peer(server, peer, now_ns);
    if (server->draining)
        ask_to_leave(server, peer);
    else
        peer->dismissed_ns = DIO_NEVER;
}

int dio_server_receive(struct dio_server *server, struct dio_peer *peer,
                       const struct dio_message *message, uint64_t now_ns)
{
    switch (message->type) {
    case DIO_OPEN:
    case DIO_EXTENT:
    case DIO_COMMIT:
    case DIO_ABORT:
        return dio_server_hear_client(server, peer, message, now_ns);
    case DIO_FETCH:
        return dio_server_hear_fetch(server, peer, message, now_ns);
    case DIO_PHASE:
        dio_server_hear_phase(server, peer, message->phase, now_ns);
        return 0;
    case DIO_JOIN:
        hear_rejoin(server, peer, now_ns);
        return 0;
    case DIO_HEARTBEAT:
        peer->suspect = false;
        dio_server_unpark(server, peer);
        return 0;
    default:
        return -EPROTO;
    }
}

/* The client may come back, here or elsewhere, so the destination keeps what it has. */
static void detach(struct dio_server *server, struct dio_server_stream *stream)
{
    if (stream->stage != DIO_STAGE_OVER) {
        bool known_downstream = stream->stage != DIO_STAGE_HELD && !stream->fetch;
        bool aborting = stream->to_destination == DIO_ABORT;
        server->streams_lost_in_drain += stream->closed && server->draining && stream->peer->lost;
        dio_server_stream_end(server, stream, 0, 0, NULL);
        if (known_downstream)
            stream->to_destination = aborting ? DIO_ABORT : DIO_DETACH;
    }
    stream->to_client = 0;
    dio_list_remove(&stream->in_tell);
    dio_server_stream_review(server, stream);
}

void dio_server_reset_peer(struct dio_server *server, struct dio_peer *peer, uint64_t now_ns)
{
    dio_list_each (stream, &peer->streams, struct dio_server_stream, in_peer)
        detach(server, stream);
    dio_server_hear_phase(server, peer, (struct dio_phase){false}, now_ns);
}

void dio_server_peer_lost(struct dio_server *server, struct dio_peer *peer, uint64_t now_ns)
{
    peer->lost = true;
    server->stats.clients--;
    server->stats.busy_clients -= !dio_list_empty(&peer->streams);
    dio_list_move_to_end(&server->lost_peers, &peer->in_server);
    dio_list_remove(&peer->in_outbox);
    dio_list_each (slot, &server->pool.queues[DIO_SLOT_PENDING], struct dio_slot, in_queue) {
        if (slot->stream->peer == peer)
            dio_server_quarantine(server, slot, now_ns);
    }
    dio_server_reset_peer(server, peer, now_ns);
    dio_server_end_surrogate(server, peer);
    dio_server_release_claim(server, peer, now_ns);
    dio_server_unfollow(server, peer, now_ns);
    if (dio_list_empty(&peer->streams))
        dio_list_enqueue(&server->outbox, &peer->in_outbox);
}

/* Only the clients know which of their streams are closed. If it is just the destination that
 * goes, they come straight back, and their new streams wait for the next one. */
void dio_server_dismiss_peers(struct dio_server *server, uint64_t now_ns)
{
    struct dio_list *lists[] = {&server->idle_peers, &server->busy_peers};
    for (size_t i = 0; i < DIO_COUNT(lists); i++) {
        dio_list_each (peer, lists[i], struct dio_peer, in_server) {
            peer->dismissed_ns = dio_min(peer->dismissed_ns, now_ns);
            ask_to_leave(server, peer);
        }
    }
    dio_server_resume_deferred(server, DIO_NEVER);
    dio_server_start_clock(server, now_ns);
}

void dio_server_drain(struct dio_server *server, uint64_t now_ns)
{
    server->draining = true;
    dio_server_dismiss_peers(server, now_ns);
    for (uint32_t i = 0; i < server->config.uplinks; i++)
        dio_list_move_all(&server->uplinks[i].held, &server->uplinks[i].postponed);
}

bool dio_server_is_drained(const struct dio_server *server)
{
    return server->draining && server->stats.clients == 0;
}

uint64_t dio_server_streams_lost_in_drain(const struct dio_server *server)
{
    return server->streams_lost_in_drain;
}

/* Clients that were asked before and are still here count towards the number: the group will
 * keep asking until they have gone, and must not get more than it meant to. */
void dio_server_shed(struct dio_server *server, uint32_t count, const char *address)
{
    free(server->move_address);
    server->move_address = dio_text_copy(address);
    dio_list_each (peer, &server->busy_peers, struct dio_peer, in_server)
        count -= count > 0 && peer->asked_to_move;
    dio_list_each (peer, &server->busy_peers, struct dio_peer, in_server) {
        if (count > 0 && !peer->asked_to_move) {
            ask_to_leave(server, peer);
            count--;
        }
    }
}

bool dio_server_next_for_peer(struct dio_server *server, struct dio_server_action *action)
{
    struct dio_peer *peer = dio_list_first(&server->outbox, struct dio_peer, in_outbox);
    if (!peer)
        return false;
    action->user = peer->user;
    if (peer->lost) {
        action->type = DIO_SERVER_FORGET;
        dio_server_free_peer(peer);
        return true;
    }
    action->type = peer->to_drop ? DIO_SERVER_DROP_PEER : DIO_SERVER_TELL;
    if (peer->owes_leave) {
        bool closing = peer->dismissed_ns != DIO_NEVER;
        action->message = (struct dio_message){DIO_LEAVE, .leave = {closing, !server->draining}};
        action->message.text = closing ? NULL : server->move_address;
    } else {
        dio_server_compose_heartbeat(server, peer, &action->message);
    }
    peer->owes_leave = false;
    dio_list_remove(&peer->in_outbox);
    return true;
}

/*
 * Finishing a dead client's closed streams. A *surrogate*, which is a client made from the dead
 * one's intent log, takes its place behind the same peer. To the rest of the server and to the
 * destination, the client has just lost its connection and come back, so it recovers in the usual
 * way.
 */
#include "core/server_surrogate.h"

#include "core/intent_log.h"
#include "core/server_private.h"

#include <errno.h>

static void reconnect(struct dio_server *server, struct dio_peer *peer, uint64_t now_ns)
{
    dio_server_reset_peer(server, peer, now_ns);
    dio_client_disconnected(peer->surrogate, now_ns);
    dio_client_connected(peer->surrogate, server->config.block_bytes, now_ns);
}

static int restore(const struct dio_server *server, const struct dio_peer *peer,
                   const struct dio_bequest *bequest, uint64_t now_ns, struct dio_client **restored)
{
    struct dio_client_config config = {.buffer_bytes = bequest->memory_bytes,
                                       .timeout_ns = peer->join.timeout_ns};
    return dio_client_restore(bequest->log, bequest->token, &config, server->config.block_bytes,
                              now_ns, restored);
}

static void count_loss(struct dio_server *server)
{
    server->stats.streams_failed++;
    server->streams_lost_in_drain += server->draining;
}

static bool has_left(const struct dio_bequest *bequest)
{
    return dio_intent_log_has_token(bequest->log, bequest->token | DIO_TOKEN_LEFT);
}

int dio_server_peer_died(struct dio_server *server, struct dio_peer *peer,
                         const struct dio_bequest *bequest, uint64_t now_ns)
{
    struct dio_bequest last = *bequest;
    last.token |= has_left(bequest) ? DIO_TOKEN_LEFT : 0;
    int error = restore(server, peer, &last, now_ns, &peer->surrogate);
    if (error && error != -ENOENT)
        count_loss(server);
    if (error)
        return error;
    peer->to_drop = false; /* a drain's patience with the client was not for its surrogate */
    peer->progressed_ns = now_ns;
    dio_list_move_to_end(&server->surrogates, &peer->in_surrogates);
    reconnect(server, peer, now_ns);
    return 0;
}

/* A client that is dumping core, or giving back its memory, is silent for long before it dies. So
 * one with closed streams gets its whole timeout, even if it has yet to announce them. */
static int await_in_drain(struct dio_server *server, const struct dio_peer *peer,
                          const struct dio_bequest *bequest, uint64_t now_ns)
{
    struct dio_client *restored;
    if (restore(server, peer, bequest, now_ns, &restored) != 0)
        return 0;
    uint32_t count = dio_client_unsent_commits(restored);
    dio_client_destroy(restored);
    if (count > 0 &&
        now_ns < dio_max(peer->dismissed_ns, peer->progressed_ns) + peer->join.timeout_ns)
        return -EAGAIN;
    server->streams_lost_in_drain += count;
    return (int)count;
}

int dio_server_peer_absent(struct dio_server *server, struct dio_peer *peer,
                           const struct dio_bequest *bequest, uint64_t now_ns)
{
    if (!dio_intent_log_has_token(bequest->log, bequest->token) && !has_left(bequest))
        return 0;
    int lost = server->draining ? await_in_drain(server, peer, bequest, now_ns) : -EAGAIN;
    if (lost != -EAGAIN)
        return lost;
    dio_server_reset_peer(server, peer, now_ns);
    dio_server_release_claim(server, peer, now_ns);
    peer->to_drop = false;
    if (!server->draining) /* it holds up no receiver that is going */
        peer->dismissed_ns = DIO_NEVER;
    return -EAGAIN;
}

static bool is_fetch_of(const struct dio_server_stream *stream, enum dio_fetch_kind kind)
{
    return stream->fetch && stream->fetch->asked.kind == kind;
}

/* A program that is started again at once may write or read the same name. It must find the dead
 * one's file, and not be overwritten by it. Series see to that themselves. */
bool dio_server_awaits_surrogate(const struct dio_server *server,
                                 const struct dio_server_stream *stream)
{
    bool is_locate = is_fetch_of(stream, DIO_FETCH_LOCATE);
    if (stream->to_destination != DIO_COMMIT && !is_fetch_of(stream, DIO_FETCH_SIZE) && !is_locate)
        return false;
    dio_list_each (earlier, &server->surrogates, struct dio_peer, in_surrogates) {
        if (earlier == stream->peer)
            break;
        if (is_locate ? dio_client_has_closed_part(earlier->surrogate, stream->name)
                      : dio_client_has_closed(earlier->surrogate, stream->name))
            return true;
    }
    return false;
}

/* It is sent for as soon as it has a buffer, so it waits before it bids for one. */
void dio_server_hold_locate(struct dio_server *server, struct dio_server_stream *stream)
{
    if (stream->stage != DIO_STAGE_FLOWING || !dio_server_awaits_surrogate(server, stream))
        return;
    stream->stage = DIO_STAGE_DECIDING;
    dio_list_enqueue(&server->behind_surrogates, &stream->in_forward);
}

static void review_waiting(struct dio_server *server)
{
    dio_list_each (stream, &server->behind_surrogates, struct dio_server_stream, in_forward) {
        if (dio_server_awaits_surrogate(server, stream))
            continue;
        dio_list_remove(&stream->in_forward);
        if (!stream->to_destination) {
            stream->stage = DIO_STAGE_FLOWING;
            dio_server_bid(stream);
        }
        dio_server_stream_review(server, stream);
    }
}

void dio_server_end_surrogate(struct dio_server *server, struct dio_peer *peer)
{
    if (!peer->surrogate)
        return;
    server->stats.streams_failed += dio_client_unfinished_streams(peer->surrogate);
    dio_list_remove(&peer->in_surrogates);
    dio_client_destroy(peer->surrogate);
    peer->surrogate = NULL;
    review_waiting(server);
}

static void drop(struct dio_server *server, struct dio_peer *peer)
{
    peer->to_drop = true;
    dio_list_enqueue(&server->outbox, &peer->in_outbox);
}

/* The destination's own refusals have been counted and passed on already. */
static bool report_loss(struct dio_server *server, const struct dio_outcome *outcome,
                        struct dio_server_action *action)
{
    if (!outcome->timed_out && outcome->error != -EBADMSG && outcome->error != DIO_ERROR_ABORTED)
        return false;
    count_loss(server);
    action->type = DIO_SERVER_REPORT_LOSS;
    action->message =
        (struct dio_message){DIO_RESULT, .text = outcome->name, .failure.error = outcome->error};
    return true;
}

/* The claim shows that the run lives, until its last parts show that it is ending. A relaunch then
 * waits for those, where it would have been refused. */
static void release_claim_when_announced(struct dio_server *server, struct dio_peer *peer,
                                         uint64_t now_ns)
{
    if (!peer->claim.uplink)
        return;
    dio_list_each (stream, &peer->streams, struct dio_server_stream, in_peer) {
        if (stream->stage == DIO_STAGE_HELD || stream->fetch) /* that is the claim's renewal */
            return;
    }
    dio_server_release_claim(server, peer, now_ns);
}

static bool run_surrogate(struct dio_server *server, struct dio_peer *peer,
                          struct dio_server_action *action, uint64_t now_ns)
{
    struct dio_client_action wish;
    while (!peer->to_drop && dio_client_next_action(peer->surrogate, &wish, now_ns)) {
        if (wish.type == DIO_CLIENT_SEND && dio_server_receive(server, peer, &wish.message, now_ns))
            drop(server, peer);
        if (wish.type == DIO_CLIENT_DISCONNECT)
            reconnect(server, peer, now_ns);
        if (wish.type != DIO_CLIENT_FINISHED)
            continue;
        review_waiting(server);
        if (report_loss(server, &wish.outcome, action))
            return true;
    }
    release_claim_when_announced(server, peer, now_ns);
    if (dio_client_unfinished_streams(peer->surrogate) == 0)
        drop(server, peer);
    return false;
}

bool dio_server_next_for_surrogates(struct dio_server *server, struct dio_server_action *action,
                                    uint64_t now_ns)
{
    dio_list_each (peer, &server->surrogates, struct dio_peer, in_surrogates) {
        if (run_surrogate(server, peer, action, now_ns))
            return true;
    }
    return false;
}

/* A surrogate leaves when it is done, and has nowhere else to go. */
bool dio_server_tell_surrogate(struct dio_server *server, const struct dio_server_action *action,
                               uint64_t now_ns)
{
    if (action->type != DIO_SERVER_TELL)
        return false;
    dio_list_each (peer, &server->surrogates, struct dio_peer, in_surrogates) {
        if (peer->user != action->user)
            continue;
        if (action->message.type != DIO_LEAVE &&
            dio_client_receive(peer->surrogate, &action->message, now_ns) != 0)
            drop(server, peer);
        return true;
    }
    return false;
}

uint64_t dio_server_surrogates_deadline_ns(const struct dio_server *server)
{
    uint64_t deadline_ns = DIO_NEVER;
    dio_list_each (peer, &server->surrogates, struct dio_peer, in_surrogates)
        deadline_ns = dio_min(deadline_ns, dio_client_deadline_ns(peer->surrogate));
    return deadline_ns;
}

void dio_server_tick_surrogates(struct dio_server *server, uint64_t now_ns)
{
    dio_list_each (peer, &server->surrogates, struct dio_peer, in_surrogates)
        dio_client_tick(peer->surrogate, now_ns);
}

/* What the server decides by the clock: stalled pulls, heartbeats, silent links and slow drains. */
#include "core/server_private.h"

#define TICK_NS (100 * DIO_MILLISECOND_NS)
#define STALL_NS DIO_SECOND_NS

/* How long a drain waits for a client that has announced nothing. */
#define IDLE_PEER_GRACE_NS (5 * DIO_SECOND_NS)

enum {
    /* After so many, a client's wait no longer counts as waiting in line, and it can time out. */
    FAILURES_TOLERATED = 3,
    /* Patience that has grown is given up after this many times as long without a stall. */
    CALM_STALLS = 10,
};

void dio_server_start_clock(struct dio_server *server, uint64_t now_ns)
{
    if (server->tick_ns != DIO_NEVER || server->config.faultless)
        return;
    server->tick_ns = now_ns + TICK_NS;
    server->stall_ns = STALL_NS;
}

uint64_t dio_server_deadline_ns(const struct dio_server *server)
{
    const struct dio_heap_node *first_due = server->deferred.least;
    return dio_min(dio_min(server->tick_ns, first_due ? first_due->key : DIO_NEVER),
                   dio_server_surrogates_deadline_ns(server));
}

static bool anyone_waits_for_a_slot(const struct dio_server *server)
{
    for (uint32_t i = 0; i < server->config.uplinks; i++) {
        const struct dio_uplink *uplink = &server->uplinks[i];
        bool has_no_slot = server->pool.lengths[DIO_SLOT_EMPTY] == 0 ||
                           uplink->slots_held >= uplink->shares.of_pool;
        if (has_no_slot && !dio_scheduler_idle(&uplink->pulls))
            return true;
    }
    return false;
}

/* Reopening costs every pull in flight and every connection. It pays when stalled clients keep
 * half the pool from others, and it is free when only abandoned pulls are left. */
static bool should_reopen_fabric(struct dio_server *server, uint64_t now_ns)
{
    uint64_t stuck = 0;
    bool abandoned = false;
    dio_list_each (slot, &server->pool.queues[DIO_SLOT_QUARANTINED], struct dio_slot, in_queue) {
        stuck += slot->request == NULL;
        abandoned |= !slot->request && now_ns - slot->pull_started_ns >= 2 * server->stall_ns;
    }
    if (abandoned && stuck == server->pool.lengths[DIO_SLOT_QUARANTINED] &&
        server->pool.lengths[DIO_SLOT_PENDING] == 0)
        return true;
    dio_list_each (peer, &server->busy_peers, struct dio_peer, in_server)
        stuck += peer->quarantined_count > 0 ? peer->unstaged_count : 0;
    return 2 * stuck * server->config.uplinks >= server->config.buffers &&
           anyone_waits_for_a_slot(server);
}

void dio_server_suspect(struct dio_peer *peer)
{
    if (!peer->suspect)
        peer->heartbeat_ns = 0; /* ask at the next tick */
    peer->suspect = true;
}

/* Clients tend to stop together, a node or a job at a time. Finding each by a stalled pull of its
 * own would hold up the others for minutes, so all must answer before they are pulled again. */
static void probe_busy_peers(struct dio_server *server, uint64_t now_ns)
{
    if (now_ns - server->probed_ns < STALL_NS)
        return;
    server->probed_ns = now_ns;
    dio_list_each (peer, &server->busy_peers, struct dio_peer, in_server)
        dio_server_suspect(peer);
}

static void watch_pulls(struct dio_server *server, uint64_t now_ns)
{
    struct dio_slot *oldest;
    while ((oldest = dio_pool_first(&server->pool, DIO_SLOT_PENDING)) &&
           now_ns - oldest->pull_started_ns >= server->stall_ns) {
        dio_server_quarantine(server, oldest, now_ns);
        probe_busy_peers(server, now_ns);
    }
    if (now_ns - server->probed_ns >= CALM_STALLS * server->stall_ns)
        server->stall_ns = STALL_NS;
    if (server->fabric != DIO_FABRIC_OPEN || server->pool.lengths[DIO_SLOT_QUARANTINED] == 0 ||
        !should_reopen_fabric(server, now_ns))
        return;
    server->fabric = DIO_FABRIC_TO_REOPEN;
    /* The fabric may be slow rather than stuck. Then more patience is what ends the reopening. */
    if (anyone_waits_for_a_slot(server))
        server->stall_ns = dio_min(2 * server->stall_ns, 64 * STALL_NS);
}

static bool is_unreadable(const struct dio_peer *peer)
{
    return peer->quarantined_count > 0 || peer->failures_in_a_row >= FAILURES_TOLERATED;
}

static bool awaits_destination(const struct dio_server_stream *stream)
{
    return stream->stage != DIO_STAGE_OVER &&
           (stream->stage != DIO_STAGE_FLOWING || stream->closed ||
            stream->announced > dio_max(stream->ack.durable, stream->open.position));
}

static bool uplinks_have_progressed(const struct dio_server *server, struct dio_peer *peer)
{
    dio_list_each (stream, &peer->streams, struct dio_server_stream, in_peer) {
        const struct dio_uplink *uplink = stream->uplink;
        if (awaits_destination(stream) &&
            peer->uplink_progress_seen[uplink->index] == uplink->progress) {
            peer->slow_uplink = uplink->index;
            return false;
        }
    }
    for (uint32_t i = 0; i < server->config.uplinks; i++)
        peer->uplink_progress_seen[i] = server->uplinks[i].progress;
    return true;
}

static bool awaits_any_destination(const struct dio_peer *peer)
{
    dio_list_each (stream, &peer->streams, struct dio_server_stream, in_peer) {
        if (awaits_destination(stream))
            return true;
    }
    return false;
}

/* A client that waits in line makes progress as long as each of its destinations does. One whose
 * pulls are held at its own wish is not kept waiting at all. */
static void note_progress(const struct dio_server *server, struct dio_peer *peer, uint64_t now_ns)
{
    if ((!uplinks_have_progressed(server, peer) && peer->deferred_count == 0) ||
        is_unreadable(peer))
        return;
    peer->progress++;
    if (awaits_any_destination(peer)) /* or a stopped one would hold up a drain for ever */
        peer->progressed_ns = now_ns;
}

void dio_server_compose_heartbeat(const struct dio_server *server, const struct dio_peer *peer,
                                  struct dio_message *message)
{
    enum dio_obstacle obstacle = DIO_OBSTACLE_DESTINATION_SLOW;
    if (is_unreadable(peer))
        obstacle = DIO_OBSTACLE_FABRIC;
    else if (!server->uplinks[peer->slow_uplink].up)
        obstacle = DIO_OBSTACLE_DESTINATION_DOWN;
    *message = (struct dio_message){
        .type = DIO_HEARTBEAT,
        .text = server->config.uplink_names[peer->slow_uplink],
        .heartbeat = {peer->progress, (uint8_t)obstacle, .wants_answer = peer->suspect},
    };
}

/* Returns how long a silent destination can be waited for: a durable client should have half its
 * timeout left to recover, and a staged one has nothing to gain from giving up early. */
static uint64_t watch_peers(struct dio_server *server, uint64_t now_ns)
{
    uint64_t patience_ns = DIO_NEVER;
    dio_list_each (peer, &server->busy_peers, struct dio_peer, in_server) {
        uint64_t timeout_ns = peer->join.timeout_ns;
        bool staged = peer->join.ack_mode == DIO_ACK_STAGED;
        patience_ns = dio_min(patience_ns, staged ? timeout_ns : timeout_ns / 2);
        uint64_t interval_ns = dio_min(timeout_ns / 8, DIO_SECOND_NS);
        if (now_ns - peer->heartbeat_ns < interval_ns)
            continue;
        note_progress(server, peer, now_ns);
        peer->heartbeat_ns = now_ns;
        dio_list_enqueue(&server->outbox, &peer->in_outbox);
    }
    return dio_max(patience_ns, DIO_SECOND_NS);
}

static bool lags(const struct dio_peer *peer, uint64_t since_ns, uint64_t now_ns)
{
    uint64_t limit_ns = dio_list_empty(&peer->streams) ? IDLE_PEER_GRACE_NS : DIO_NEVER;
    return now_ns - dio_max(peer->progressed_ns, since_ns) >=
           dio_min(peer->join.timeout_ns, limit_ns);
}

/* Drops the peers that have been told to leave and make no headway. Returns whether any is left. */
static bool await_leavers(struct dio_server *server, uint64_t now_ns)
{
    bool any = false;
    struct dio_list *lists[] = {&server->idle_peers, &server->busy_peers};
    for (size_t i = 0; i < DIO_COUNT(lists); i++) {
        dio_list_each (peer, lists[i], struct dio_peer, in_server) {
            if (peer->dismissed_ns == DIO_NEVER)
                continue;
            any = true;
            if (lags(peer, peer->dismissed_ns, now_ns)) {
                peer->to_drop = true;
                dio_list_enqueue(&server->outbox, &peer->in_outbox);
            }
        }
    }
    return any;
}

/* A destination that is closing is let go when the clients that were here have finished their
 * closed streams. A server that is draining needs the link to the end, and closes it soon enough.
 */
static void watch_uplink(const struct dio_server *server, struct dio_uplink *uplink,
                         uint64_t patience_ns, bool leavers, uint64_t now_ns)
{
    bool silent = now_ns - uplink->heard_ns >= patience_ns;
    bool finished = uplink->closing && !leavers && !server->draining && uplink->bytes_in_link == 0;
    uplink->to_drop |= uplink->up && (silent || finished);
}

void dio_server_tick(struct dio_server *server, uint64_t now_ns)
{
    dio_server_tick_surrogates(server, now_ns);
    if (now_ns < server->tick_ns)
        return;
    bool was_suspended = now_ns - server->tick_ns > DIO_SECOND_NS / 2;
    bool ending = server->draining;
    for (uint32_t i = 0; i < server->config.uplinks; i++)
        ending |= server->uplinks[i].closing;
    bool leavers = ending && await_leavers(server, now_ns);

    watch_pulls(server, now_ns);
    uint64_t patience_ns = watch_peers(server, now_ns);
    for (uint32_t i = 0; i < server->config.uplinks; i++) {
        if (was_suspended)
            server->uplinks[i].heard_ns = now_ns;
        watch_uplink(server, &server->uplinks[i], patience_ns, leavers, now_ns);
    }
    bool busy =
        ending || !dio_list_empty(&server->busy_peers) || !dio_list_empty(&server->lost_peers);
    server->tick_ns = busy ? now_ns + TICK_NS : DIO_NEVER;
}

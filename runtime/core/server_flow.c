/* A block's way through the pool: request to send, empty queue, pending queue, full queue, link. */
#include "core/destination.h"
#include "core/server_private.h"

#include <stdlib.h>

static struct dio_request *first_request(const struct dio_server_stream *stream)
{
    return dio_list_first(&stream->requests, struct dio_request, in_stream);
}

static struct dio_request *request_after(const struct dio_server_stream *stream,
                                         const struct dio_request *request)
{
    return dio_list_next(&stream->requests, request, struct dio_request, in_stream);
}

static void set_busy(struct dio_busy_clock *clock, bool busy, uint64_t now_ns)
{
    if (clock->running)
        clock->total_ns += now_ns - clock->since_ns;
    clock->since_ns = now_ns;
    clock->running = busy;
}

static void move_slot(struct dio_server *server, struct dio_slot *slot, enum dio_slot_state state,
                      uint64_t now_ns)
{
    dio_pool_move(&server->pool, slot, state);
    const uint32_t *lengths = server->pool.lengths;
    set_busy(&server->pull_clock, lengths[DIO_SLOT_PENDING] > 0, now_ns);
    set_busy(&server->uplink_clock, lengths[DIO_SLOT_SENDING] + lengths[DIO_SLOT_LOADING] > 0,
             now_ns);
}

static void empty_full_slot(struct dio_server *server, struct dio_slot *slot)
{
    server->uplinks[slot->uplink].slots_held--;
    dio_pool_move(&server->pool, slot, DIO_SLOT_EMPTY);
}

static struct dio_bid bid_of(const struct dio_server_stream *stream,
                             const struct dio_request *request)
{
    return (struct dio_bid){request->ready_ns, stream->announced, request->extent.length,
                            .is_whole = stream->closed || stream->fetch};
}

/* The commit follows the last block, so a stream that waits here is sure to hear. */
static bool awaits_partial_file(const struct dio_server_stream *stream)
{
    return !stream->is_ready &&
           stream->first_waiting->ordinal >= stream->uplink->shares.until_ready;
}

static bool fills_its_share_of_store(const struct dio_server_stream *stream)
{
    return stream->blocks_in_store >= stream->uplink->shares.in_store;
}

/* Slots are granted, and blocks sent, in the order of their stream. So a stream bids with its
 * first waiting request for a slot, and with its first request, once staged, for the link. */
void dio_server_bid(struct dio_server_stream *stream)
{
    if (stream->stage != DIO_STAGE_FLOWING)
        return;
    if (stream->first_waiting && !stream->deferred && !awaits_partial_file(stream)) {
        if (!stream->for_pull.entered)
            stream->pull_scheduler = &stream->uplink->pulls;
        dio_scheduler_enter(stream->pull_scheduler, &stream->for_pull,
                            bid_of(stream, stream->first_waiting));
    }
    const struct dio_request *first = first_request(stream);
    if (first != stream->first_unstaged && !fills_its_share_of_store(stream))
        dio_scheduler_enter(&stream->uplink->sends, &stream->for_send, bid_of(stream, first));
}

static bool is_responsive(const struct dio_peer *peer)
{
    return peer->quarantined_count == 0 && !peer->suspect;
}

/* Enough pulls in flight to keep the fabric busy, and few enough that a client which stops takes
 * little of the pool with it. A disk needs more reads at once than that to be kept busy. */
static bool may_pull_from(const struct dio_server *server, const struct dio_peer *peer)
{
    uint64_t share = dio_min(4 + peer->loading_count, dio_max(2, server->config.buffers / 4));
    return peer->unstaged_count < share && is_responsive(peer);
}

static struct dio_server_stream *pick_for_pull(struct dio_scheduler *scheduler)
{
    struct dio_candidate *winner = dio_scheduler_pick(scheduler);
    return winner ? DIO_CONTAINER(winner, struct dio_server_stream, for_pull) : NULL;
}

static void park(struct dio_server_stream *stream)
{
    stream->pull_scheduler = &stream->peer->parked[stream->uplink->index];
    dio_scheduler_enter(stream->pull_scheduler, &stream->for_pull,
                        bid_of(stream, stream->first_waiting));
}

/* Lets the best parked stream compete again. One is enough: its pull calls for the next. */
void dio_server_unpark(const struct dio_server *server, struct dio_peer *peer)
{
    for (uint32_t uplink = 0; uplink < server->config.uplinks && may_pull_from(server, peer);
         uplink++) {
        struct dio_server_stream *stream = pick_for_pull(&peer->parked[uplink]);
        if (stream)
            dio_server_bid(stream);
    }
}

static struct dio_slot *grant_slot(struct dio_server *server, struct dio_server_stream *stream)
{
    struct dio_request *request = stream->first_waiting;
    struct dio_slot *slot = dio_pool_first(&server->pool, DIO_SLOT_EMPTY);
    slot->stream = stream;
    slot->request = request;
    slot->length = request->extent.length;
    slot->uplink = stream->uplink->index;

    request->slot = slot;
    stream->first_waiting = request_after(stream, request);
    stream->peer->unstaged_count++;
    stream->uplink->slots_held++;
    server->stats.requests--;
    dio_server_bid(stream);
    dio_server_unpark(server, stream->peer);
    return slot;
}

static void start_transfer(struct dio_server *server, struct dio_slot *slot,
                           struct dio_server_action *action, uint64_t now_ns)
{
    struct dio_server_stream *stream = slot->stream;
    slot->pull_started_ns = now_ns;
    move_slot(server, slot, DIO_SLOT_PENDING, now_ns);
    stream->pulls_in_flight++;

    action->type = stream->fetch ? DIO_SERVER_PUSH : DIO_SERVER_PULL;
    action->user = stream->peer->user;
    action->slot = dio_pool_ref(&server->pool, slot);
    action->message.type = DIO_EXTENT;
    action->message.stream = stream->by_id.key;
    action->message.extent = slot->request->extent;
}

static void start_load(struct dio_server *server, struct dio_slot *slot,
                       struct dio_server_action *action, uint64_t now_ns)
{
    move_slot(server, slot, DIO_SLOT_LOADING, now_ns);
    slot->stream->pulls_in_flight++;
    slot->stream->peer->loading_count += !server->config.is_paced; /* or the wire sets the pace */
    dio_server_unpark(server, slot->stream->peer);
    action->slot = dio_pool_ref(&server->pool, slot);
    dio_server_compose_fetch(server, slot->stream, action);
}

void dio_server_end_load(struct dio_server *server, struct dio_slot *slot, uint64_t now_ns)
{
    move_slot(server, slot, DIO_SLOT_LOADED, now_ns);
    slot->stream->pulls_in_flight--;
    slot->stream->peer->loading_count -= !server->config.is_paced;
    if (!slot->request)
        empty_full_slot(server, slot);
    dio_server_stream_review(server, slot->stream);
}

/* Such a stream bids again when the store gives one of its blocks back. */
static bool must_leave_spares(const struct dio_server *server,
                              const struct dio_server_stream *stream)
{
    const struct dio_uplink *uplink = stream->uplink;
    uint64_t left =
        dio_min(server->pool.lengths[DIO_SLOT_EMPTY], uplink->shares.of_pool - uplink->slots_held);
    return fills_its_share_of_store(stream) && left <= uplink->shares.spare;
}

static struct dio_server_stream *choose_pull(struct dio_server *server, struct dio_uplink *uplink,
                                             uint64_t now_ns)
{
    if (!uplink->up || uplink->slots_held >= uplink->shares.of_pool)
        return NULL;
    struct dio_server_stream *stream;
    while ((stream = pick_for_pull(&uplink->pulls))) {
        if (!may_pull_from(server, stream->peer))
            park(stream);
        else if (must_leave_spares(server, stream))
            dio_server_unpark(server, stream->peer);
        else if (!dio_server_defer(server, stream, now_ns))
            break;
    }
    return stream;
}

static struct dio_slot *grant_next_slot(struct dio_server *server, uint64_t now_ns)
{
    if (server->pool.lengths[DIO_SLOT_EMPTY] == 0)
        return NULL;
    for (uint32_t tried = 0; tried < server->config.uplinks; tried++) {
        server->next_uplink = (server->next_uplink + 1) % server->config.uplinks;
        struct dio_server_stream *stream =
            choose_pull(server, &server->uplinks[server->next_uplink], now_ns);
        if (stream)
            return grant_slot(server, stream);
    }
    return NULL;
}

static void take_slot_from(struct dio_server *server, struct dio_request *request)
{
    if (!request->slot)
        return;
    request->slot->request = NULL;
    if (request->slot->state == DIO_SLOT_FULL || request->slot->state == DIO_SLOT_LOADED)
        empty_full_slot(server, request->slot);
    request->slot = NULL;
}

/* Sends every request that is not staged back to waiting. Blocks behind a gap cannot go out, and
 * if they kept their slots there might be none left to fill the gap. */
static void take_back_unstaged(struct dio_server *server, struct dio_server_stream *stream)
{
    for (struct dio_request *request = stream->first_unstaged; request != stream->first_waiting;
         request = request_after(stream, request)) {
        take_slot_from(server, request);
        stream->peer->unstaged_count--;
        server->stats.requests++;
    }
    stream->first_waiting = stream->first_unstaged;
    dio_scheduler_withdraw(stream->pull_scheduler, &stream->for_pull);
    dio_server_undefer(server, stream);
}

/* A block whose client has stalled meanwhile is given up, and loaded again when the client answers.
 * Pushing it would hold up everyone else for another stall. */
static struct dio_slot *next_loaded(struct dio_server *server)
{
    struct dio_slot *slot;
    while ((slot = dio_pool_first(&server->pool, DIO_SLOT_LOADED)) &&
           !is_responsive(slot->stream->peer)) {
        take_back_unstaged(server, slot->stream);
        dio_server_bid(slot->stream);
    }
    return slot;
}

/* Loaded blocks go first: they have had their turn with the scheduler, and hold a buffer. */
bool dio_server_next_pull(struct dio_server *server, struct dio_server_action *action,
                          uint64_t now_ns)
{
    dio_server_resume_deferred(server, now_ns);
    if (server->fabric != DIO_FABRIC_OPEN ||
        server->pool.lengths[DIO_SLOT_PENDING] >= server->config.throttle.max_pulls)
        return false;
    struct dio_slot *loaded = next_loaded(server);
    struct dio_slot *slot = loaded ? loaded : grant_next_slot(server, now_ns);
    if (!slot)
        return false;
    if (slot->stream->fetch && !loaded)
        start_load(server, slot, action, now_ns);
    else
        start_transfer(server, slot, action, now_ns);
    return true;
}

void dio_server_drop_requests(struct dio_server *server, struct dio_server_stream *stream)
{
    take_back_unstaged(server, stream);
    dio_scheduler_withdraw(&stream->uplink->sends, &stream->for_send);
    dio_list_each (request, &stream->requests, struct dio_request, in_stream) {
        server->stats.requests -= !request->slot;
        stream->peer->request_count--;
        take_slot_from(server, request);
        free(request);
    }
    dio_list_init(&stream->requests);
    stream->first_unstaged = stream->first_waiting = NULL;
    dio_server_unpark(server, stream->peer);
}

static void advance_staged(struct dio_server_stream *stream)
{
    struct dio_request *request = stream->first_unstaged;
    for (; request && request->slot && request->slot->state == DIO_SLOT_FULL;
         request = request_after(stream, request)) {
        stream->ack.staged = request->extent.position + request->extent.length;
        stream->peer->unstaged_count--;
        if (stream->peer->join.ack_mode == DIO_ACK_STAGED)
            stream->to_client = DIO_ACK;
    }
    stream->first_unstaged = request;
}

/* A pull that did not succeed is tried again. If its client is `to_blame`, that waits for a sign
 * of life. */
static void end_pull(struct dio_server *server, struct dio_slot *slot, bool succeeded,
                     bool to_blame, uint64_t now_ns)
{
    struct dio_server_stream *stream = slot->stream;
    struct dio_peer *peer = stream->peer;
    stream->pulls_in_flight--;
    peer->quarantined_count -= slot->state == DIO_SLOT_QUARANTINED;
    move_slot(server, slot, DIO_SLOT_FULL, now_ns);
    if (!slot->request) {
        empty_full_slot(server, slot);
    } else if (succeeded && stream->fetch) {
        server->stats.bytes_pushed += slot->length;
        peer->failures_in_a_row = 0;
        dio_server_stream_end(server, stream, DIO_FETCHED, 0, NULL);
    } else if (succeeded) {
        server->stats.bytes_pulled += slot->length;
        peer->failures_in_a_row = 0;
        advance_staged(stream);
    } else {
        take_back_unstaged(server, stream);
        server->stats.pulls_failed += to_blame;
        peer->failures_in_a_row += to_blame;
        if (to_blame)
            dio_server_suspect(peer);
    }
    dio_server_bid(stream);
    dio_server_unpark(server, peer);
    dio_server_stream_review(server, stream);
}

void dio_server_pull_done(struct dio_server *server, struct dio_slot_ref ref, bool succeeded,
                          uint64_t now_ns)
{
    struct dio_slot *slot = dio_pool_resolve(&server->pool, ref);
    if (slot && (slot->state == DIO_SLOT_PENDING || slot->state == DIO_SLOT_QUARANTINED))
        end_pull(server, slot, succeeded, !succeeded, now_ns);
}

void dio_server_quarantine(struct dio_server *server, struct dio_slot *slot, uint64_t now_ns)
{
    slot->stream->peer->quarantined_count++;
    move_slot(server, slot, DIO_SLOT_QUARANTINED, now_ns);
}

void dio_server_fabric_reopened(struct dio_server *server, uint64_t now_ns)
{
    struct dio_slot *slot;
    while ((slot = dio_pool_first(&server->pool, DIO_SLOT_QUARANTINED)))
        end_pull(server, slot, false, true, now_ns);
    while ((slot = dio_pool_first(&server->pool, DIO_SLOT_PENDING)))
        end_pull(server, slot, false, false, now_ns);
    server->fabric = DIO_FABRIC_OPEN;
    server->stats.fabric_reopens++;
}

static bool has_wire(const struct dio_server *server, const struct dio_uplink *uplink)
{
    return !server->config.uplink_is_store[uplink->index] || server->config.is_paced;
}

/* A store takes as many blocks as it can write at once. */
static bool has_room(const struct dio_server *server, const struct dio_uplink *uplink)
{
    uint64_t room_bytes = dio_max((uint64_t)DIO_BLOCKS_IN_LINK * server->config.block_bytes,
                                  server->config.link_min_bytes);
    room_bytes *= dio_max(1, server->config.uplink_streams[uplink->index]) + uplink->encoders;
    return uplink->bytes_in_link + server->config.block_bytes <= room_bytes &&
           uplink->blocks_in_store < DIO_JOBS_MAX;
}

static void enter_store(struct dio_uplink *uplink, struct dio_slot *slot)
{
    slot->is_in_store = true;
    uplink->bytes_in_link -= slot->length;
    uplink->blocks_in_store++;
    if (!slot->stream)
        return;
    slot->stream->blocks_in_store++;
    if (fills_its_share_of_store(slot->stream))
        dio_scheduler_withdraw(&uplink->sends, &slot->stream->for_send);
}

bool dio_server_next_send(struct dio_server *server, struct dio_uplink *uplink,
                          struct dio_server_action *action, uint64_t now_ns)
{
    if (dio_scheduler_idle(&uplink->sends) || !has_room(server, uplink))
        return false;
    struct dio_server_stream *stream =
        DIO_CONTAINER(dio_scheduler_pick(&uplink->sends), struct dio_server_stream, for_send);
    struct dio_request *request = first_request(stream);
    request->slot->request = NULL;
    move_slot(server, request->slot, DIO_SLOT_SENDING, now_ns);
    request->slot->is_in_store = false;
    uplink->bytes_in_link += request->extent.length;
    stream->blocks_sending++;
    if (!has_wire(server, uplink))
        enter_store(uplink, request->slot);

    action->type = DIO_SERVER_FORWARD;
    action->uplink = uplink->index;
    action->slot = dio_pool_ref(&server->pool, request->slot);
    action->message =
        (struct dio_message){DIO_EXTENT, stream->by_id.key, .extent = request->extent};
    action->message.extent.address = action->message.extent.key = 0; /* they open the client */

    dio_list_remove(&request->in_stream);
    free(request);
    stream->peer->request_count--;
    stream->ack.retired++;
    dio_server_bid(stream);
    dio_server_stream_review(server, stream);
    return true;
}

void dio_server_send_crossed(struct dio_server *server, struct dio_slot_ref ref)
{
    struct dio_slot *slot = dio_pool_resolve(&server->pool, ref);
    if (slot && slot->state == DIO_SLOT_SENDING && !slot->is_in_store)
        enter_store(&server->uplinks[slot->uplink], slot);
}

/* A stream's end does not wait for a write that has stalled. */
void dio_server_disown_sends(struct dio_server *server, struct dio_server_stream *stream)
{
    dio_list_each (slot, &server->pool.queues[DIO_SLOT_SENDING], struct dio_slot, in_queue) {
        if (stream->blocks_sending == 0)
            break;
        if (slot->stream == stream) {
            slot->stream = NULL;
            stream->blocks_sending--;
        }
    }
}

static void end_send(struct dio_server *server, struct dio_slot *slot, uint64_t now_ns)
{
    struct dio_uplink *uplink = &server->uplinks[slot->uplink];
    uplink->bytes_in_link -= slot->is_in_store ? 0 : slot->length;
    uplink->blocks_in_store -= slot->is_in_store;
    uplink->slots_held--;
    move_slot(server, slot, DIO_SLOT_EMPTY, now_ns);
    if (!slot->stream)
        return;
    slot->stream->blocks_sending--;
    slot->stream->blocks_in_store -= slot->is_in_store;
    dio_server_bid(slot->stream);
}

void dio_server_send_done(struct dio_server *server, struct dio_slot_ref ref, uint64_t now_ns)
{
    struct dio_slot *slot = dio_pool_resolve(&server->pool, ref);
    if (!slot || slot->state != DIO_SLOT_SENDING)
        return;
    server->stats.bytes_sent += slot->length;
    end_send(server, slot, now_ns);
}

void dio_server_void_link(struct dio_server *server, struct dio_uplink *uplink, uint64_t now_ns)
{
    dio_list_each (slot, &server->pool.queues[DIO_SLOT_SENDING], struct dio_slot, in_queue) {
        if (slot->uplink == uplink->index)
            end_send(server, slot, now_ns);
    }
    dio_list_each (slot, &server->pool.queues[DIO_SLOT_LOADING], struct dio_slot, in_queue) {
        if (slot->uplink == uplink->index)
            dio_server_end_load(server, slot, now_ns);
    }
}

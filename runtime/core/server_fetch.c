/*
 * Reading back, directed by the server as in LWFS (Oldfield et al. 2006): a client only asks, and
 * the server moves the bytes when it has a buffer for them.
 *
 * A fetch of bytes is a stream of one request that goes round the pool the other way,
 *
 *     empty -> loading (from the destination) -> loaded -> pending (being pushed) -> empty
 *
 * so it is scheduled, bounded and watched as pulls are. The other kinds need no buffer.
 */
#include "core/server_private.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static struct dio_server_stream *start_fetch(struct dio_server *server, struct dio_peer *peer,
                                             struct dio_uplink *uplink,
                                             const struct dio_message *message, uint64_t now_ns)
{
    struct dio_server_fetch *fetch = calloc(1, sizeof *fetch);
    struct dio_server_stream *stream =
        fetch ? dio_server_stream_create(server, peer, uplink, message, now_ns) : NULL;
    if (!stream) {
        free(fetch);
        return NULL;
    }
    fetch->asked = message->fetch;
    stream->fetch = fetch;
    bool needs_buffer = message->fetch.length > 0;
    stream->stage = needs_buffer ? DIO_STAGE_FLOWING : DIO_STAGE_DECIDING;
    stream->to_destination = needs_buffer ? 0 : DIO_FETCH;
    dio_server_hold_locate(server, stream);
    dio_server_stream_review(server, stream);
    return stream;
}

/* A series is where its steps go. */
static struct dio_uplink *uplink_of_fetch(struct dio_server *server,
                                          const struct dio_message *message)
{
    static const char first_step[] = "/0/0";
    char name[DIO_NAME_MAX_BYTES + sizeof first_step];
    size_t length = strlen(message->text);
    memcpy(name, message->text, length + 1);
    uint8_t kind = message->fetch.kind;
    if (kind == DIO_FETCH_LATEST_STEP || kind == DIO_FETCH_JOIN_RUN || kind == DIO_FETCH_END_RUN ||
        dio_moves_cursor(kind))
        memcpy(name + length, first_step, sizeof first_step);
    return dio_server_uplink_of(server, name);
}

static struct dio_stream_id key_of(const struct dio_claim *claim)
{
    return (struct dio_stream_id){claim->id.client, claim->uplink->index};
}

static void forget_claim(struct dio_server *server, struct dio_claim *claim)
{
    if (!claim->uplink)
        return;
    if (dio_table_find(&server->claims, key_of(claim)) == &claim->by_client) {
        dio_table_remove(&server->claims, &claim->by_client);
        struct dio_claim *heir = dio_list_first(&claim->twins, struct dio_claim, twins);
        if (heir)
            dio_table_insert(&server->claims, &heir->by_client, key_of(heir));
    }
    dio_list_remove(&claim->twins);
    claim->uplink = NULL;
}

static void note_claim(struct dio_server *server, struct dio_claim *claim,
                       struct dio_uplink *uplink, const struct dio_message *message)
{
    forget_claim(server, claim);
    *claim = (struct dio_claim){uplink, .id = message->stream, .run = message->fetch.run,
                                .rank = message->fetch.rank};
    dio_list_init(&claim->twins);
    struct dio_table_entry *twin = dio_table_find(&server->claims, key_of(claim));
    if (twin)
        dio_list_move_after(&DIO_CONTAINER(twin, struct dio_claim, by_client)->twins,
                            &claim->twins);
    else
        dio_table_insert(&server->claims, &claim->by_client, key_of(claim));
}

int dio_server_hear_fetch(struct dio_server *server, struct dio_peer *peer,
                          const struct dio_message *message, uint64_t now_ns)
{
    const struct dio_fetch *asked = &message->fetch;
    if (!dio_server_has_room_for(server, peer, message->stream) ||
        asked->length > server->config.block_bytes || !dio_has_answer(asked))
        return -EPROTO;
    struct dio_uplink *uplink = uplink_of_fetch(server, message);
    struct dio_server_stream *stream = start_fetch(server, peer, uplink, message, now_ns);
    if (!stream)
        return -ENOMEM;
    if (asked->kind == DIO_FETCH_CLAIM) /* it may be granted after the client has gone */
        note_claim(server, &peer->claim, uplink, message);
    if (dio_moves_cursor(asked->kind))
        peer->followed[uplink->index] = message->stream;
    if (asked->length == 0)
        return 0;
    stream->announced = dio_max(asked->read_bytes, asked->length);
    struct dio_extent extent = {
        .address = asked->address, .key = asked->key, .length = asked->length};
    return dio_server_add_request(server, stream, &extent, now_ns);
}

/* A claim lasts as long as both the client's connection and the link. Without memory for this
 * message it is missed, or lasts as long as the link. */
static void state_claim(struct dio_server *server, struct dio_peer *peer, enum dio_fetch_kind kind,
                        uint64_t now_ns)
{
    const struct dio_claim *claim = &peer->claim;
    if (!claim->uplink->up || dio_server_find_stream(server, claim->id))
        return;
    struct dio_message message = {DIO_FETCH, claim->id, .text = "",
                                  .fetch = {(uint8_t)kind, .run = claim->run, .rank = claim->rank}};
    start_fetch(server, peer, claim->uplink, &message, now_ns);
}

void dio_server_renew_claim(struct dio_server *server, struct dio_peer *peer, uint64_t now_ns)
{
    state_claim(server, peer, DIO_FETCH_CLAIM, now_ns);
}

void dio_server_release_claim(struct dio_server *server, struct dio_peer *peer, uint64_t now_ns)
{
    if (peer->claim.uplink && dio_list_empty(&peer->claim.twins))
        state_claim(server, peer, DIO_FETCH_RELEASE, now_ns);
    forget_claim(server, &peer->claim);
}

/* A client that was sent away goes on elsewhere, and its cursors must last until then. */
void dio_server_unfollow(struct dio_server *server, struct dio_peer *peer, uint64_t now_ns)
{
    for (uint32_t i = 0; i < server->config.uplinks && !peer->asked_to_move; i++) {
        struct dio_message message = {DIO_FETCH, peer->followed[i], .text = "",
                                      .fetch = {DIO_FETCH_UNFOLLOW}};
        if (message.stream.client && server->uplinks[i].up &&
            !dio_server_find_stream(server, message.stream))
            start_fetch(server, peer, &server->uplinks[i], &message, now_ns);
    }
}

void dio_server_compose_fetch(struct dio_server *server, struct dio_server_stream *stream,
                              struct dio_server_action *action)
{
    action->type = DIO_SERVER_FORWARD;
    action->uplink = stream->uplink->index;
    action->message = (struct dio_message){DIO_FETCH, stream->by_id.key, stream->name,
                                           .fetch = stream->fetch->asked};
    action->message.fetch.address = action->message.fetch.key = 0; /* they open the client */
    if (!dio_has_answer(&stream->fetch->asked))
        dio_server_stream_end(server, stream, 0, 0, NULL);
}

static void pass_answer_on(struct dio_server *server, struct dio_server_stream *stream,
                           const struct dio_message *answer)
{
    int error = answer->fetched.failure.error;
    if (error && dio_same_stream(stream->by_id.key, stream->peer->claim.id))
        forget_claim(server, &stream->peer->claim);
    stream->fetch->answer = answer->fetched;
    dio_server_stream_end(server, stream, DIO_FETCHED, error, answer->text);
    dio_server_stream_review(server, stream);
}

static struct dio_slot *slot_awaiting(struct dio_server *server, const struct dio_uplink *uplink,
                                      struct dio_stream_id id)
{
    dio_list_each (slot, &server->pool.queues[DIO_SLOT_LOADING], struct dio_slot, in_queue) {
        if (slot->uplink == uplink->index && dio_same_stream(slot->stream->by_id.key, id))
            return slot;
    }
    return NULL;
}

void dio_server_hear_fetched(struct dio_server *server, struct dio_uplink *uplink,
                             const struct dio_message *answer, uint64_t now_ns)
{
    struct dio_slot *slot = slot_awaiting(server, uplink, answer->stream);
    struct dio_server_stream *stream =
        slot ? slot->stream : dio_server_find_stream(server, answer->stream);
    if (!slot) {
        /* A request without an answer has the id of an earlier one, whose answer this may be. */
        if (stream && stream->fetch && stream->stage == DIO_STAGE_DECIDING &&
            !stream->to_destination)
            pass_answer_on(server, stream, answer);
        return;
    }
    if (slot->request && answer->fetched.failure.error)
        pass_answer_on(server, stream, answer);
    else if (slot->request)
        stream->fetch->answer = answer->fetched;
    dio_server_end_load(server, slot, now_ns);
}

/* What clients and destinations say about a stream, and what the server passes on. */
#include "core/name.h"
#include "core/server_private.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct dio_server_stream *dio_server_find_stream(struct dio_server *server, struct dio_stream_id id)
{
    struct dio_table_entry *entry = dio_table_find(&server->streams, id);
    return entry ? DIO_CONTAINER(entry, struct dio_server_stream, by_id) : NULL;
}

/* Queues whatever a stream has become ready to say, and buries it when nothing keeps it. */
void dio_server_stream_review(struct dio_server *server, struct dio_server_stream *stream)
{
    if (stream->stage == DIO_STAGE_FLOWING && stream->closed &&
        stream->announced == stream->commit.position && dio_list_empty(&stream->requests)) {
        stream->stage = DIO_STAGE_DECIDING;
        stream->to_destination = DIO_COMMIT;
    }
    if (stream->to_destination)
        dio_list_enqueue(dio_server_awaits_surrogate(server, stream) ? &server->behind_surrogates
                                                                     : &stream->uplink->forward,
                         &stream->in_forward);

    /* The last word lets the client take back lent memory, so it waits for the last pull. */
    bool over = stream->stage == DIO_STAGE_OVER;
    if (over && stream->pulls_in_flight > 0)
        dio_list_remove(&stream->in_tell);
    else if (stream->to_client)
        dio_list_enqueue(&server->tell, &stream->in_tell);
    else if (over && !stream->to_destination)
        dio_list_move_to_end(&server->to_free, &stream->in_tell);
}

void dio_server_stream_end(struct dio_server *server, struct dio_server_stream *stream,
                           enum dio_message_type to_client, int error, const char *reason)
{
    dio_server_drop_requests(server, stream);
    dio_server_disown_sends(server, stream);
    dio_table_remove(&server->streams, &stream->by_id);
    dio_list_remove(&stream->in_forward);
    dio_list_remove(&stream->in_tell);
    stream->stage = DIO_STAGE_OVER;
    stream->to_destination = 0;
    stream->to_client = stream->peer->lost ? 0 : to_client;
    stream->error = error;
    stream->reason = error ? dio_text_copy(reason) : NULL;
    stream->peer->stream_count--;
    server->stats.streams_rewound += to_client == DIO_REWIND && !stream->fetch;
}

void dio_server_stream_free(struct dio_server *server, struct dio_server_stream *stream)
{
    struct dio_peer *peer = stream->peer;
    dio_list_remove(&stream->in_peer);
    dio_list_remove(&stream->in_uplink);
    dio_list_remove(&stream->in_forward);
    dio_list_remove(&stream->in_tell);
    free(stream->final_name);
    free(stream->fetch);
    free(stream->reason);
    free(stream);
    if (!dio_list_empty(&peer->streams))
        return;
    if (peer->lost) {
        dio_list_enqueue(&server->outbox, &peer->in_outbox);
    } else {
        dio_list_move_to_end(&server->idle_peers, &peer->in_server);
        server->stats.busy_clients--;
        peer->failures_in_a_row = 0;
    }
}

static void finish(struct dio_server *server, struct dio_server_stream *stream, int error,
                   const char *reason)
{
    bool failed = dio_is_failure(error);
    server->stats.streams_committed += !error;
    server->stats.streams_failed += failed;
    server->streams_lost_in_drain += failed && server->draining;
    dio_server_stream_end(server, stream, DIO_RESULT, error, reason);
}

struct dio_uplink *dio_server_uplink_of(struct dio_server *server, const char *name)
{
    const struct dio_server_config *config = &server->config;
    return &server
                ->uplinks[config->uplink_of ? config->uplink_of(config->uplink_context, name) : 0];
}

/* Beside a client's fetches there may be its claim, and the server's renewal of that. */
bool dio_server_has_room_for(struct dio_server *server, const struct dio_peer *peer,
                             struct dio_stream_id id)
{
    return !dio_server_find_stream(server, id) &&
           peer->stream_count < DIO_ANNOUNCED_STREAMS_MAX + DIO_FETCH_WINDOW + 2;
}

struct dio_server_stream *dio_server_stream_create(struct dio_server *server, struct dio_peer *peer,
                                                   struct dio_uplink *uplink,
                                                   const struct dio_message *message,
                                                   uint64_t now_ns)
{
    size_t name_size = strlen(message->text) + 1;
    struct dio_server_stream *stream = calloc(1, sizeof *stream + name_size);
    if (!stream)
        return NULL;
    memcpy(stream->name, message->text, name_size);
    if (dio_list_empty(&peer->streams) && !peer->lost) {
        dio_list_move_to_end(&server->busy_peers, &peer->in_server);
        server->stats.busy_clients++;
        peer->progressed_ns = now_ns;
    }
    struct dio_list *nodes[] = {&stream->in_peer, &stream->in_uplink, &stream->in_forward,
                                &stream->in_tell, &stream->requests};
    for (size_t i = 0; i < DIO_COUNT(nodes); i++)
        dio_list_init(nodes[i]);
    dio_list_move_to_end(&peer->streams, &stream->in_peer);
    dio_list_move_to_end(&uplink->streams, &stream->in_uplink);
    dio_table_insert(&server->streams, &stream->by_id, message->stream);
    stream->uplink = uplink;
    stream->peer = peer;
    peer->stream_count++;
    dio_server_start_clock(server, now_ns);
    return stream;
}

static int on_open(struct dio_server *server, struct dio_peer *peer,
                   const struct dio_message *message, uint64_t now_ns)
{
    if (!dio_server_has_room_for(server, peer, message->stream) ||
        message->open.block_bytes != server->config.block_bytes)
        return -EPROTO;
    struct dio_uplink *uplink = dio_server_uplink_of(server, message->text);
    struct dio_server_stream *stream =
        dio_server_stream_create(server, peer, uplink, message, now_ns);
    if (!stream)
        return -ENOMEM;
    stream->open = message->open;
    stream->announced = stream->ack.staged = message->open.position;
    bool too_late = uplink->closing && peer->dismissed_ns == DIO_NEVER;
    dio_list_move_to_end(too_late ? &uplink->postponed : &uplink->held, &stream->in_forward);
    return 0;
}

int dio_server_add_request(struct dio_server *server, struct dio_server_stream *stream,
                           const struct dio_extent *extent, uint64_t now_ns)
{
    struct dio_request *request = malloc(sizeof *request);
    if (!request)
        return -ENOMEM;
    *request = (struct dio_request){.extent = *extent, .arrived_ns = now_ns};
    request->ordinal = stream->requests_made++;
    request->ready_ns = now_ns - dio_min(now_ns, extent->age_ns);
    dio_list_init(&request->in_stream);
    dio_list_move_to_end(&stream->requests, &request->in_stream);
    if (!stream->first_unstaged)
        stream->first_unstaged = request;
    if (!stream->first_waiting)
        stream->first_waiting = request;
    stream->peer->request_count++;
    server->stats.requests++;
    dio_server_bid(stream);
    return 0;
}

static int on_request(struct dio_server *server, struct dio_server_stream *stream,
                      const struct dio_extent *extent, uint64_t now_ns)
{
    if (extent->position != stream->announced || extent->length > server->config.block_bytes ||
        extent->codec != DIO_CODEC_NONE ||
        (stream->closed && extent->position + extent->length > stream->commit.position) ||
        stream->peer->request_count >=
            DIO_REQUEST_WINDOW + DIO_ANNOUNCED_STREAMS_MAX + DIO_FETCH_WINDOW)
        return -EPROTO;
    stream->announced += extent->length;
    return dio_server_add_request(server, stream, extent, now_ns);
}

static int on_commit(struct dio_server_stream *stream, const struct dio_message *message)
{
    if (stream->closed || message->commit.position < stream->announced)
        return -EPROTO;
    stream->final_name = dio_text_copy(message->text);
    if (!stream->final_name)
        return -ENOMEM;
    stream->commit = message->commit;
    stream->closed = true;
    dio_server_bid(stream); /* its size is known now */
    return 0;
}

static void on_abort(struct dio_server *server, struct dio_server_stream *stream)
{
    if (stream->stage == DIO_STAGE_HELD) {
        finish(server, stream, DIO_ERROR_ABORTED, "aborted");
        return;
    }
    dio_server_drop_requests(server, stream);
    stream->stage = DIO_STAGE_DECIDING;
    stream->to_destination = DIO_ABORT;
    stream->closed = false;
}

int dio_server_hear_client(struct dio_server *server, struct dio_peer *peer,
                           const struct dio_message *message, uint64_t now_ns)
{
    if (message->type == DIO_OPEN)
        return on_open(server, peer, message, now_ns);
    struct dio_server_stream *stream = dio_server_find_stream(server, message->stream);
    if (stream && (stream->peer != peer || stream->fetch))
        return -EPROTO;
    if (!stream || stream->stage == DIO_STAGE_DECIDING)
        return 0; /* the client has yet to hear how it ended */
    int error = 0;
    if (message->type == DIO_EXTENT)
        error = on_request(server, stream, &message->extent, now_ns);
    else if (message->type == DIO_COMMIT)
        error = on_commit(stream, message);
    else
        on_abort(server, stream);
    dio_server_stream_review(server, stream);
    return error;
}

static void count_delivered(struct dio_server *server, struct dio_server_stream *stream,
                            uint64_t position)
{
    uint64_t counted = dio_max(stream->ack.durable, stream->open.position);
    server->stats.bytes_delivered += position - dio_min(position, counted);
    stream->ack.durable = position;
}

/* That the file is ready is no news for the client. */
static void on_ack(struct dio_server *server, struct dio_server_stream *stream, uint64_t durable)
{
    stream->is_ready = true;
    dio_server_bid(stream);
    if (durable == 0)
        return;
    count_delivered(server, stream, dio_min(durable, stream->announced));
    stream->to_client = DIO_ACK;
}

void dio_server_hear_destination(struct dio_server *server, struct dio_uplink *uplink,
                                 const struct dio_message *message)
{
    struct dio_server_stream *stream = dio_server_find_stream(server, message->stream);
    if (!stream || stream->uplink != uplink || stream->fetch)
        return;
    if (message->type == DIO_ACK) {
        on_ack(server, stream, message->ack.durable);
    } else if (message->type == DIO_REWIND) {
        dio_server_stream_end(server, stream, DIO_REWIND, message->failure.error, message->text);
    } else {
        if (message->failure.error == 0)
            count_delivered(server, stream, stream->announced);
        finish(server, stream, message->failure.error, message->text);
    }
    dio_server_stream_review(server, stream);
}

static struct dio_server_stream *next_to_forward(struct dio_uplink *uplink)
{
    struct dio_server_stream *stream =
        dio_list_first(&uplink->forward, struct dio_server_stream, in_forward);
    if (stream)
        return stream;
    stream = dio_list_first(&uplink->held, struct dio_server_stream, in_forward);
    if (stream) {
        stream->stage = DIO_STAGE_FLOWING;
        stream->to_destination = DIO_OPEN;
        dio_server_bid(stream);
    }
    return stream;
}

bool dio_server_next_forward(struct dio_server *server, struct dio_uplink *uplink,
                             struct dio_server_action *action)
{
    struct dio_server_stream *stream = next_to_forward(uplink);
    if (!stream)
        return false;
    action->type = DIO_SERVER_FORWARD;
    action->uplink = uplink->index;
    action->message = (struct dio_message){stream->to_destination, .stream = stream->by_id.key};
    if (stream->to_destination == DIO_OPEN) {
        action->message.open = stream->open;
        action->message.text = stream->name;
    } else if (stream->to_destination == DIO_COMMIT) {
        action->message.commit = stream->commit;
        action->message.text = stream->final_name;
    } else if (stream->to_destination == DIO_FETCH) {
        dio_server_compose_fetch(server, stream, action);
    }
    stream->to_destination = 0;
    dio_list_remove(&stream->in_forward);
    dio_server_stream_review(server, stream);
    return true;
}

bool dio_server_next_tell(struct dio_server *server, struct dio_server_action *action)
{
    struct dio_server_stream *stream =
        dio_list_first(&server->tell, struct dio_server_stream, in_tell);
    if (!stream)
        return false;
    action->type = DIO_SERVER_TELL;
    action->user = stream->peer->user;
    action->message = (struct dio_message){stream->to_client, .stream = stream->by_id.key};
    if (stream->to_client == DIO_ACK) {
        action->message.ack = stream->ack;
    } else if (stream->to_client == DIO_FETCHED) {
        action->message.fetched = stream->fetch->answer;
        action->message.text = stream->reason;
    } else {
        action->message.failure.error = stream->error;
        action->message.text = stream->reason;
    }
    stream->to_client = 0;
    dio_list_remove(&stream->in_tell);
    dio_server_stream_review(server, stream);
    return true;
}

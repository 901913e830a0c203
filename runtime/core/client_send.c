/* What a client sends next for its streams: an opening, a request to send, a commit or an abort. */
#include "core/client_private.h"

#include <errno.h>

enum {
    /* A partial file outlives its connection by this many timeouts, longer than a client tries. */
    KEEP_TIMEOUTS = 2,
};

static struct dio_message *compose(struct dio_client_action *action, enum dio_message_type type,
                                   struct dio_client_stream *stream)
{
    action->type = DIO_CLIENT_SEND;
    action->stream = stream;
    action->loan = NULL;
    action->message = (struct dio_message){.type = type, .stream = stream->id};
    return &action->message;
}

struct dio_open dio_stream_opening(const struct dio_client *client,
                                   const struct dio_client_stream *stream)
{
    return (struct dio_open){
        .position = stream->released,
        .keep_ns = stream->is_resumable ? DIO_RESUMABLE_KEEP_NS
                                        : KEEP_TIMEOUTS * client->config.timeout_ns,
        .partial_epoch = stream->partial_epoch,
        .block_bytes = client->block_bytes,
        .may_have_committed = stream->may_have_committed,
        .data_lost = stream->released > stream->durable,
        .withdrawn = stream->is_in_doubt || stream->is_withdrawn,
        .takes_prefix = stream->prefix_bytes > 0 && stream->released == stream->prefix_bytes,
        .metadata = stream->metadata,
        .writer = stream->writer,
    };
}

static void announce(struct dio_client *client, struct dio_client_stream *stream,
                     struct dio_client_action *action)
{
    struct dio_message *message = compose(action, DIO_OPEN, stream);
    message->text = stream->name;
    message->open = dio_stream_opening(client, stream);
    stream->commit_was_replayed |= stream->may_have_committed;
    stream->link = message->open.withdrawn ? DIO_STREAM_ENDING : DIO_STREAM_ANNOUNCED;
    client->announced_count++;
    dio_list_move_to_end(&client->ready, &stream->in_queue);
}

/* Strictly in order: a stream then never waits for a place behind its own successors. */
static bool announce_next(struct dio_client *client, struct dio_client_action *action)
{
    struct dio_client_stream *stream =
        dio_list_first(&client->unannounced, struct dio_client_stream, in_queue);
    if (!stream || client->announced_count >= DIO_ANNOUNCED_STREAMS_MAX)
        return false;
    announce(client, stream, action);
    return true;
}

/* The commit goes out ahead of extents that wait for the window. That way a server that is
 * shutting down knows which streams are closed. */
static void commit(struct dio_client *client, struct dio_client_stream *stream,
                   struct dio_client_action *action)
{
    struct dio_message *message = compose(action, DIO_COMMIT, stream);
    message->text = stream->name;
    message->commit = (struct dio_commit){stream->written, stream->size_bytes};
    stream->link = DIO_STREAM_ENDING;
    stream->may_have_committed = true;
    dio_intents_update(client, stream);
}

static bool request_to_send(struct dio_client *client, struct dio_client_stream *stream,
                            struct dio_client_action *action, uint64_t now_ns)
{
    if (stream->announced == stream->sealed) {
        dio_list_remove(&stream->in_queue);
        return false;
    }
    uint32_t window = DIO_REQUEST_WINDOW - client->config.withheld_requests;
    bool is_past_window =
        client->requests_out >= window && stream->requests_sent != stream->requests_retired;
    compose(action, DIO_EXTENT, stream);
    int error = is_past_window ? -EAGAIN : dio_stream_cut_extent(client, stream, action, now_ns);
    if (error == -EAGAIN)
        dio_list_move_to_end(&client->past_window, &stream->in_queue);
    if (error)
        return false;
    stream->requests_sent++;
    client->requests_out++;
    dio_list_move_to_end(&client->ready, &stream->in_queue); /* streams take turns */
    return true;
}

/* Returns false, having taken the stream off the ready queue, if it has nothing to say now. */
static bool next_message(struct dio_client *client, struct dio_client_stream *stream,
                         struct dio_client_action *action, uint64_t now_ns)
{
    if (stream->error) {
        dio_list_remove(&stream->in_queue);
        compose(action, DIO_ABORT, stream);
        stream->link = DIO_STREAM_ENDING;
        return true;
    }
    if (stream->closed && stream->link == DIO_STREAM_ANNOUNCED && !stream->predecessor) {
        commit(client, stream, action);
        return true;
    }
    return request_to_send(client, stream, action, now_ns);
}

/* One stream at a time, from its opening to its commit. So files are read from end to end, and an
 * interruption leaves one partial file rather than hundreds. */
static bool next_direct_message(struct dio_client *client, struct dio_client_action *action,
                                uint64_t now_ns)
{
    struct dio_client_stream *stream;
    while ((stream = dio_list_first(&client->ready, struct dio_client_stream, in_queue))) {
        if (!stream->error && stream->announced < stream->sealed) {
            if (client->is_congested)
                return false;
            compose(action, DIO_EXTENT, stream);
            return dio_stream_cut_extent(client, stream, action, now_ns) == 0;
        }
        if (next_message(client, stream, action, now_ns))
            return true;
    }
    return announce_next(client, action);
}

bool dio_client_next_message(struct dio_client *client, struct dio_client_action *action,
                             uint64_t now_ns)
{
    if (client->connection == DIO_DISCONNECTED)
        return false;
    if (client->config.direct)
        return next_direct_message(client, action, now_ns);
    if (announce_next(client, action))
        return true;
    struct dio_client_stream *stream;
    while ((stream = dio_list_first(&client->ready, struct dio_client_stream, in_queue))) {
        if (next_message(client, stream, action, now_ns))
            return true;
    }
    return false;
}

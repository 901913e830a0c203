/*
 * Closed streams of one name commit in the order they were closed: each sends its commit only when
 * the one before has its result.
 *
 * A stream that timed out has no result. Its commit is *in doubt*: it may sit in a stopped daemon,
 * and land later on top of a newer version. So it keeps its place, and when a successor comes it is
 * announced once more, with no data, just to be finished or fenced off at the destination.
 */
#include "core/client_private.h"

/* Names that collide here are ordered for no reason, and to no harm. */
static struct dio_stream_id name_key(const char *name)
{
    uint64_t fnv1a = 0xcbf29ce484222325U;
    for (; *name; name++)
        fnv1a = (fnv1a ^ (uint8_t)*name) * 0x100000001b3U;
    return (struct dio_stream_id){.serial = fnv1a};
}

static void resolve_doubt_before(struct dio_client *client, const struct dio_client_stream *stream,
                                 uint64_t now_ns)
{
    if (!stream || stream->error || !stream->predecessor || !stream->predecessor->is_resting)
        return;
    struct dio_client_stream *in_doubt = stream->predecessor;
    in_doubt->is_resting = false;
    in_doubt->error = 0;
    in_doubt->link = DIO_STREAM_UNANNOUNCED;
    in_doubt->announced = in_doubt->written;
    in_doubt->finish_here = stream->finish_here;
    client->resting_doubt_count--;
    dio_table_insert(&client->by_id, &in_doubt->by_id, dio_in_epoch(in_doubt->id, 0));
    dio_list_move_after(&client->closed, &in_doubt->in_client);
    dio_stream_wake_first(client, in_doubt, now_ns);
}

void dio_commit_order_join(struct dio_client *client, struct dio_client_stream *stream,
                           uint64_t now_ns)
{
    struct dio_stream_id key = name_key(stream->name);
    struct dio_table_entry *latest = dio_table_find(&client->latest_by_name, key);
    if (latest) {
        stream->predecessor = DIO_CONTAINER(latest, struct dio_client_stream, by_name);
        stream->predecessor->successor = stream;
        dio_table_remove(&client->latest_by_name, latest);
    }
    dio_table_insert(&client->latest_by_name, &stream->by_name, key);
    resolve_doubt_before(client, stream, now_ns);
}

void dio_commit_order_leave(struct dio_client *client, struct dio_client_stream *stream,
                            uint64_t now_ns)
{
    struct dio_client_stream *before = stream->predecessor, *after = stream->successor;
    dio_table_remove(&client->latest_by_name, &stream->by_name);
    if (before)
        before->successor = after;
    if (after) {
        after->predecessor = before;
        resolve_doubt_before(client, after, now_ns);
        dio_stream_wake(client, after, now_ns);
    } else if (before) {
        dio_table_insert(&client->latest_by_name, &before->by_name, stream->by_name.key);
    }
}

void dio_commit_order_leave_in_doubt(struct dio_client *client, struct dio_client_stream *stream,
                                     uint64_t now_ns)
{
    /* Memory stays bounded through an endless outage: the oldest in-doubt commit is the least
     * likely to stir.
     */
    if (client->resting_doubt_count == DIO_UNFINISHED_STREAMS_MAX) {
        struct dio_client_stream *oldest =
            dio_list_first(&client->resting_doubts, struct dio_client_stream, in_client);
        dio_commit_order_leave(client, oldest, now_ns);
        dio_stream_free(client, oldest);
        client->resting_doubt_count--;
    }
    stream->is_in_doubt = stream->is_resting = true;
    stream->finish_here = false;
    dio_list_move_to_end(&client->resting_doubts, &stream->in_client);
    client->resting_doubt_count++;
    resolve_doubt_before(client, stream->successor, now_ns);
}

/* Whether a stream of this name that was closed by then has yet to get its result. The last one
 * cannot speak for the others, for it may fail before them. */
bool dio_commit_order_is_pending(struct dio_client *client, const char *name, uint64_t closed_by_ns)
{
    struct dio_table_entry *latest = dio_table_find(&client->latest_by_name, name_key(name));
    const struct dio_client_stream *stream =
        latest ? DIO_CONTAINER(latest, struct dio_client_stream, by_name) : NULL;
    while (stream && (stream->is_in_doubt || stream->closed_ns > closed_by_ns))
        stream = stream->predecessor;
    return stream != NULL;
}

bool dio_client_has_closed(struct dio_client *client, const char *name)
{
    return dio_table_find(&client->latest_by_name, name_key(name)) != NULL;
}

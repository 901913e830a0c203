/*
 * Closed streams of one name stand in a line, and each sends its commit only when the one before
 * has its result.
 *
 * A stream that timed out has none: its commit may sit in a stopped daemon, and land on top of a
 * newer version. So it stays in line as a *ghost*. When a successor comes, the ghost is announced
 * once more, with no data, just to be finished or fenced off at the destination.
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

static void raise_ghost_before(struct dio_client *client, const struct dio_client_stream *stream,
                               uint64_t now_ns)
{
    if (!stream || stream->error || !stream->predecessor || !stream->predecessor->is_resting)
        return;
    struct dio_client_stream *ghost = stream->predecessor;
    ghost->is_resting = false;
    ghost->error = 0;
    ghost->link = DIO_STREAM_UNANNOUNCED;
    ghost->announced = ghost->written;
    ghost->finish_here = stream->finish_here;
    client->resting_ghost_count--;
    dio_table_insert(&client->by_id, &ghost->by_id, dio_in_epoch(ghost->id, 0));
    dio_list_move_after(&client->closed, &ghost->in_client);
    dio_stream_wake_first(client, ghost, now_ns);
}

void dio_line_join(struct dio_client *client, struct dio_client_stream *stream, uint64_t now_ns)
{
    struct dio_stream_id key = name_key(stream->name);
    struct dio_table_entry *latest = dio_table_find(&client->latest_by_name, key);
    if (latest) {
        stream->predecessor = DIO_CONTAINER(latest, struct dio_client_stream, by_name);
        stream->predecessor->successor = stream;
        dio_table_remove(&client->latest_by_name, latest);
    }
    dio_table_insert(&client->latest_by_name, &stream->by_name, key);
    raise_ghost_before(client, stream, now_ns);
}

void dio_line_leave(struct dio_client *client, struct dio_client_stream *stream, uint64_t now_ns)
{
    struct dio_client_stream *before = stream->predecessor, *after = stream->successor;
    dio_table_remove(&client->latest_by_name, &stream->by_name);
    if (before)
        before->successor = after;
    if (after) {
        after->predecessor = before;
        raise_ghost_before(client, after, now_ns);
        dio_stream_wake(client, after, now_ns);
    } else if (before) {
        dio_table_insert(&client->latest_by_name, &before->by_name, stream->by_name.key);
    }
}

void dio_line_leave_ghost(struct dio_client *client, struct dio_client_stream *stream,
                          uint64_t now_ns)
{
    /* Memory stays bounded through an endless outage: the oldest ghost is the least likely to stir.
     */
    if (client->resting_ghost_count == DIO_UNFINISHED_STREAMS_MAX) {
        struct dio_client_stream *oldest =
            dio_list_first(&client->resting_ghosts, struct dio_client_stream, in_client);
        dio_line_leave(client, oldest, now_ns);
        dio_stream_free(client, oldest);
        client->resting_ghost_count--;
    }
    stream->is_ghost = stream->is_resting = true;
    stream->finish_here = false;
    dio_list_move_to_end(&client->resting_ghosts, &stream->in_client);
    client->resting_ghost_count++;
    raise_ghost_before(client, stream->successor, now_ns);
}

/* Whether a stream of this name that was closed by then has yet to get its result. The last in line
 * cannot speak for the others, for it may fail before them. */
bool dio_line_is_pending(struct dio_client *client, const char *name, uint64_t closed_by_ns)
{
    struct dio_table_entry *latest = dio_table_find(&client->latest_by_name, name_key(name));
    const struct dio_client_stream *stream =
        latest ? DIO_CONTAINER(latest, struct dio_client_stream, by_name) : NULL;
    while (stream && (stream->is_ghost || stream->closed_ns > closed_by_ns))
        stream = stream->predecessor;
    return stream != NULL;
}

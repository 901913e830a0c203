#include "core/client_private.h"

void dio_client_set_congested(struct dio_client *client, bool congested)
{
    client->is_congested = congested;
}

/* The earlier owner may only have lost its link, and come back for its durable bytes. They are
 * safe: this epoch either writes beyond the whole of that partial file, or in a file of its own. */
uint64_t dio_client_start_direct(struct dio_client *client, struct dio_client_stream *stream,
                                 const struct dio_direct_start *start)
{
    stream->owner = start->owner;
    stream->is_resumable = start->is_resumable;
    stream->metadata = start->metadata;
    dio_client_make_part(stream, start->writer);
    const struct dio_fetched *partial = start->partial;
    if (!partial || partial->last_epoch >= DIO_EPOCH_MAX)
        return 0;
    struct dio_stream_id id = {client->config.id, partial->version};
    if (dio_table_find(&client->by_id, id))
        return 0;
    dio_table_remove(&client->by_id, &stream->by_id);
    dio_table_insert(&client->by_id, &stream->by_id, id);
    stream->id = dio_in_epoch(id, partial->last_epoch + 1);
    stream->partial_epoch = partial->partial_epoch;

    uint64_t kept = start->same_bytes;
    stream->prefix_bytes = kept < partial->size_bytes ? kept : 0;
    stream->durable = stream->released = stream->announced = stream->sealed = kept;
    stream->written = stream->written_end = stream->size_bytes = kept;
    return kept;
}

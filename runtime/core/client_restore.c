/* Making a client from a dead one's intent log. The log is as untrusted as any message. */
#include "core/client_private.h"
#include "core/intent_log.h"
#include "core/wire.h"

#include <errno.h>
#include <string.h>

static struct dio_client_stream *find_stream(struct dio_client *client, struct dio_stream_id id)
{
    struct dio_table_entry *entry = dio_table_find(&client->by_id, dio_in_epoch(id, 0));
    return entry ? DIO_CONTAINER(entry, struct dio_client_stream, by_id) : NULL;
}

/* The dead client may have used the epoch that it logged, so this one takes the next. */
static int take_opening(struct dio_client *client, struct dio_client_stream *stream,
                        const struct dio_message *message)
{
    const struct dio_open *open = &message->open;
    stream->is_withdrawn |= open->withdrawn;
    if (message->stream.epoch >= DIO_EPOCH_MAX ||
        (open->position > stream->written && !stream->is_withdrawn))
        return -EBADMSG;
    stream->id.epoch = message->stream.epoch + 1;
    stream->partial_epoch = open->partial_epoch;
    stream->may_have_committed = open->may_have_committed;
    dio_stream_release(client, stream, stream->is_withdrawn ? stream->written : open->position);
    stream->durable = stream->announced = stream->released;
    return 0;
}

static int begin_stream(struct dio_client *client, const struct dio_message *message)
{
    if (find_stream(client, message->stream) || client->open_count > 0 ||
        client->by_id.count > 2 * DIO_UNFINISHED_STREAMS_MAX)
        return -EBADMSG;
    struct dio_client_stream *stream =
        dio_stream_create(client, message->text, dio_in_epoch(message->stream, 0));
    if (!stream)
        return -ENOMEM;
    stream->metadata = message->open.metadata;
    stream->writer = message->open.writer;
    stream->sealed = stream->written = message->open.position;
    return take_opening(client, stream, message);
}

/* To this client the dead one's buffer is one large loan. */
static int take_extent(struct dio_client *client, struct dio_client_stream *stream,
                       const struct dio_extent *extent, uint64_t now_ns)
{
    if (extent->checksum == DIO_NO_CHECKSUM)
        return dio_stream_add_loan(client, stream, extent->offset, extent->length, client,
                                   extent->address, now_ns);
    if (extent->position < stream->released || extent->position >= stream->written)
        return -EBADMSG;
    struct dio_checksummed *kept = dio_checksums_append(client, stream, extent->position);
    if (kept) {
        kept->length = extent->length;
        kept->checksum = extent->checksum;
    }
    return 0;
}

static int close_stream(struct dio_client *client, struct dio_client_stream *stream,
                        const struct dio_commit *commit, uint64_t now_ns)
{
    if (commit->position != stream->written && !stream->is_withdrawn)
        return -EBADMSG;
    stream->size_bytes = commit->size_bytes;
    dio_client_close(client, stream, now_ns);
    return 0;
}

static void forget_stream(struct dio_client *client, struct dio_client_stream *stream,
                          uint64_t now_ns)
{
    dio_stream_release(client, stream, stream->written);
    dio_list_remove(&stream->in_queue);
    dio_commit_order_leave(client, stream, now_ns);
    dio_stream_free(client, stream);
}

static int replay_frame(struct dio_client *client, const struct dio_message *message,
                        uint64_t now_ns)
{
    if (message->type == DIO_OPEN && message->text[0])
        return begin_stream(client, message);
    struct dio_client_stream *stream = find_stream(client, message->stream);
    if (!stream) /* a stream that is over may be said to be so again */
        return message->type == DIO_RESULT ? 0 : -EBADMSG;
    if (message->type == DIO_EXTENT && !stream->closed && !stream->is_withdrawn)
        return take_extent(client, stream, &message->extent, now_ns);
    if (message->type == DIO_COMMIT && !stream->closed)
        return close_stream(client, stream, &message->commit, now_ns);
    if (message->type == DIO_OPEN && stream->closed)
        return take_opening(client, stream, message);
    if (message->type != DIO_RESULT || !stream->closed)
        return -EBADMSG;
    forget_stream(client, stream, now_ns);
    return 0;
}

static int replay(struct dio_client *client, const uint8_t *frames, uint64_t size_bytes,
                  uint64_t now_ns)
{
    for (uint64_t done = 0; done < size_bytes;) {
        uint8_t frame[DIO_FRAME_MAX_BYTES]; /* a copy, which cannot change after it is checked */
        size_t length = dio_min(size_bytes - done, sizeof frame);
        struct dio_message message;
        int frame_size = dio_wire_decode(memcpy(frame, frames + done, length), length, &message);
        int error = frame_size > 0 ? replay_frame(client, &message, now_ns) : -EBADMSG;
        if (error)
            return error == -ENOMEM ? error : -EBADMSG;
        done += (uint64_t)frame_size;
        while (dio_client_take_spent_loan(client))
            continue;
    }
    return client->open_count > 0 ? -EBADMSG : client->by_id.count == 0 ? -ENOENT : 0;
}

/* A relaunch waits for a run only while one of its parts is at the destination, and a server takes
 * only so many streams at a time. */
static void put_parts_first(struct dio_client *client)
{
    struct dio_list *place = &client->closed;
    dio_list_each (stream, &client->closed, struct dio_client_stream, in_client) {
        const struct dio_client_stream *before = stream->predecessor;
        if (stream->writer.writers > 0 && (!before || before->writer.writers > 0)) {
            dio_list_move_after(place, &stream->in_client);
            place = &stream->in_client;
        }
    }
}

int dio_client_restore(struct dio_intent_log log, uint32_t token,
                       const struct dio_client_config *config, uint32_t block_bytes,
                       uint64_t now_ns, struct dio_client **restored)
{
    struct dio_intent_header *header = log.memory;
    if (log.size_bytes < sizeof *header)
        return -EBADMSG;
    uint64_t entrusted = atomic_load(&header->token), in_use = atomic_load(&header->in_use);
    if (entrusted != dio_with_complement((uint32_t)entrusted) ||
        in_use / 2 > dio_intent_half_bytes(log))
        return -EBADMSG;
    if ((uint32_t)entrusted != token)
        return -ENOENT;
    struct dio_client *client = dio_client_create(config);
    if (!client)
        return -ENOMEM;
    client->block_bytes = block_bytes;
    client->checksums_max = dio_checksums_max(config->buffer_bytes, DIO_BLOCK_MIN_BYTES);
    int error = replay(client, dio_intent_half(log, in_use % 2), in_use / 2, now_ns);
    if (error)
        dio_client_destroy(client);
    else
        put_parts_first(client);
    *restored = error ? NULL : client;
    return error;
}

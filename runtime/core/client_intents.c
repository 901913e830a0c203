/* Writing the intent log. */
#include "core/client_private.h"
#include "core/intent_log.h"
#include "core/wire.h"

#include <assert.h>

enum {
    EXTENT_FRAME_BYTES = 96, /* at most */

    /* A log is compacted when it has doubled, and grown by this part of a half besides. */
    SLACK_PER_HALF = 256,
};

/* Beside the unfinished streams there may be as many whose commits are in doubt. */
uint64_t dio_intent_log_bytes(uint64_t buffer_bytes, uint32_t block_bytes)
{
    uint64_t extents = DIO_SEGMENTS_MAX + buffer_bytes / DIO_BLOCK_MAX_BYTES +
                       dio_checksums_max(buffer_bytes, block_bytes);
    uint64_t streams = 2 * (uint64_t)DIO_UNFINISHED_STREAMS_MAX + 1;
    return sizeof(struct dio_intent_header) +
           2 * (streams * DIO_FRAME_MAX_BYTES + extents * EXTENT_FRAME_BYTES);
}

void dio_intent_log_entrust(struct dio_intent_log log, uint32_t token)
{
    struct dio_intent_header *header = log.memory;
    if (token == 0)
        token = (uint32_t)atomic_load(&header->token) | DIO_TOKEN_LEFT;
    atomic_store(&header->token, dio_with_complement(token));
}

void dio_intent_log_revoke(struct dio_intent_log log)
{
    atomic_store(&((struct dio_intent_header *)log.memory)->token, dio_with_complement(0));
}

static void append(struct dio_intents *intents, struct dio_message message)
{
    intents->is_full |=
        intents->used_bytes + DIO_FRAME_MAX_BYTES > dio_intent_half_bytes(intents->log);
    if (!intents->is_full)
        intents->used_bytes += dio_wire_encode(
            &message, dio_intent_half(intents->log, intents->half) + intents->used_bytes);
}

static bool is_over(const struct dio_client_stream *stream)
{
    return !stream->may_have_committed && (stream->error || stream->link == DIO_STREAM_SETTLED);
}

static bool holds_loan(const struct dio_client_stream *stream)
{
    dio_list_each (segment, &stream->segments, struct dio_segment, in_stream) {
        if (segment->loan)
            return true;
    }
    return false;
}

/* Without its bytes, a stream can only have an earlier commit finished or fenced off. */
static struct dio_message opening_of(const struct dio_client *client,
                                     const struct dio_client_stream *stream)
{
    struct dio_message message = {DIO_OPEN, stream->id, .open = dio_stream_opening(client, stream)};
    message.open.withdrawn |= stream->error != 0;
    message.open.block_bytes = DIO_BLOCK_MIN_BYTES; /* any: the server knows its own */
    return message;
}

static void append_extent(struct dio_intents *intents, const struct dio_client_stream *stream,
                          struct dio_extent extent)
{
    extent.encoded_length = extent.length;
    append(intents, (struct dio_message){DIO_EXTENT, stream->id, .extent = extent});
}

static void append_contents(struct dio_intents *intents, const struct dio_client_stream *stream)
{
    dio_list_each (segment, &stream->segments, struct dio_segment, in_stream) {
        for (uint64_t done = 0; done < segment->size_bytes; done += DIO_BLOCK_MAX_BYTES)
            append_extent(
                intents, stream,
                (struct dio_extent){
                    .offset = segment->offset + done,
                    .address = segment->allotment.start + done,
                    .length = (uint32_t)dio_min(segment->size_bytes - done, DIO_BLOCK_MAX_BYTES),
                });
    }
    dio_list_each (each, &stream->checksums, struct dio_checksummed, in_stream)
        append_extent(intents, stream,
                      (struct dio_extent){each->position, .checksum = each->checksum,
                                          .length = each->length});
}

static void append_stream(struct dio_client *client, const struct dio_client_stream *stream)
{
    if (is_over(stream))
        return;
    struct dio_message opening = opening_of(client, stream);
    opening.text = stream->name;
    opening.open.withdrawn |= holds_loan(stream);
    append(&client->intents, opening);
    if (!opening.open.withdrawn)
        append_contents(&client->intents, stream);
    append(&client->intents, (struct dio_message){DIO_COMMIT, stream->id,
                                                  .commit = {stream->written, stream->size_bytes}});
}

/* In the order of their closing, as far as that matters: a commit in doubt is its name's oldest. */
static void compact(struct dio_client *client)
{
    struct dio_intents *intents = &client->intents;
    *intents = (struct dio_intents){intents->log, .half = !intents->half};
    dio_list_each (stream, &client->resting_doubts, struct dio_client_stream, in_client)
        append_stream(client, stream);
    dio_list_each (stream, &client->closed, struct dio_client_stream, in_client)
        append_stream(client, stream);
    assert(!intents->is_full);
    intents->compacted_bytes = intents->used_bytes;
}

static void publish(struct dio_client *client)
{
    struct dio_intents *intents = &client->intents;
    uint64_t slack_bytes = dio_intent_half_bytes(intents->log) / SLACK_PER_HALF;
    if (intents->is_full || intents->used_bytes > 2 * intents->compacted_bytes + slack_bytes)
        compact(client);
    struct dio_intent_header *header = intents->log.memory;
    atomic_store(&header->in_use, 2 * intents->used_bytes + intents->half);
}

void dio_intents_enter(struct dio_client *client, const struct dio_client_stream *stream)
{
    if (!client->intents.log.memory)
        return;
    append_stream(client, stream);
    publish(client);
}

void dio_intents_update(struct dio_client *client, const struct dio_client_stream *stream)
{
    if (!client->intents.log.memory || !stream->closed)
        return;
    append(&client->intents, is_over(stream) ? (struct dio_message){DIO_RESULT, stream->id}
                                             : opening_of(client, stream));
    publish(client);
}

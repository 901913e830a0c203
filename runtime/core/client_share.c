/*
 * How open streams share the buffer. A write takes room to spare for the appends that will follow:
 * up to the end of its block, if there is enough. If every stream cannot have that, taking it from
 * each other in turn would make an extent of every append. Two rules prevent it.
 *
 * When the room runs out, all that is spare is taken back, and from then on a stream gets a share
 * of it. Shares leave a third over, so that much is written before the next time.
 *
 * Once a write has had to wait, the client is *backed up*: it goes at the server's pace whatever
 * it does. A short write then waits for a whole share, and leaves the other streams theirs.
 */
#include "core/client_private.h"

/* A longer write is a fair extent by itself. */
enum {
    SHORT_WRITES_PER_BLOCK = 16
};

/* A block, halved as often as need be, so that extents stay aligned. */
static uint64_t fair_share_bytes(const struct dio_client *client, uint64_t room_bytes)
{
    uint64_t share_bytes = client->block_bytes;
    while (client->open_count > 1 && share_bytes > 1 &&
           share_bytes * client->open_count > room_bytes - room_bytes / 3)
        share_bytes /= 2;
    return share_bytes;
}

/* Whether room will come free without another partial block being sealed. */
static bool is_draining(const struct dio_client *client)
{
    uint64_t sealed_bytes = client->buffer.size_bytes - client->buffer.free_bytes;
    dio_list_each (stream, &client->open, struct dio_client_stream, in_client)
        sealed_bytes -= dio_stream_pinned_bytes(stream);
    return sealed_bytes > 0;
}

static bool is_backed_up(const struct dio_client *client)
{
    return client->sharing.has_waited && client->open_count > 1 && !dio_client_can_linger(client) &&
           is_draining(client);
}

static bool is_short(const struct dio_client *client, uint64_t size_bytes)
{
    return size_bytes > 0 && size_bytes <= client->block_bytes / SHORT_WRITES_PER_BLOCK;
}

void dio_sharing_begin_write(struct dio_client *client, struct dio_client_stream *stream,
                             uint64_t offset, uint64_t size_bytes)
{
    if (!is_short(client, size_bytes))
        stream->long_write_end = offset + size_bytes;
    client->sharing.has_waited = is_backed_up(client);
    if (client->sharing.has_waited)
        client->sharing.share_bytes = fair_share_bytes(client, client->buffer.size_bytes);
    else if (client->sharing.share_bytes > 0)
        client->sharing.share_bytes = dio_max(client->sharing.share_bytes,
                                              fair_share_bytes(client, client->buffer.free_bytes));
}

bool dio_sharing_holds_back(const struct dio_client *client, const struct dio_client_stream *stream,
                            uint64_t write_end)
{
    return client->sharing.has_waited && write_end != stream->long_write_end &&
           client->buffer.free_bytes < client->sharing.share_bytes;
}

bool dio_sharing_may_hold_back(const struct dio_client *client, uint64_t size_bytes)
{
    return is_short(client, size_bytes) && is_backed_up(client) &&
           client->buffer.free_bytes <
               size_bytes + fair_share_bytes(client, client->buffer.size_bytes);
}

uint64_t dio_sharing_spare_bytes(const struct dio_client *client, uint64_t write_end)
{
    uint64_t share_bytes = client->sharing.share_bytes;
    uint64_t in_block = (write_end - 1) % client->block_bytes;
    uint64_t to_block_end = client->block_bytes - 1 - in_block;
    return share_bytes ? dio_min(to_block_end, share_bytes - 1 - in_block % share_bytes)
                       : to_block_end;
}

void dio_sharing_divide(struct dio_client *client)
{
    client->sharing.share_bytes = fair_share_bytes(client, client->buffer.free_bytes);
}

/* A stream that is being copied into may yet give room back. */
void dio_sharing_note_wait(struct dio_client *client)
{
    dio_list_each (stream, &client->open, struct dio_client_stream, in_client) {
        if (stream->copying)
            return;
    }
    client->sharing.has_waited = true;
}

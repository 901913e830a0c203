/*
 * The checksums that the driver takes as bytes enter the buffer. Each is kept until its extent is
 * durable. So bytes that change while they wait fail their stream, however often they are sent.
 */
#include "core/client_private.h"

#include <stdlib.h>

uint64_t dio_checksums_max(uint64_t buffer_bytes, uint32_t block_bytes)
{
    return 2 * (DIO_SEGMENTS_MAX + buffer_bytes / block_bytes);
}

static struct dio_checksummed *unsealed(const struct dio_client_stream *stream)
{
    struct dio_checksummed *last =
        dio_list_last(&stream->checksums, struct dio_checksummed, in_stream);
    bool is_open = last && last->position >= stream->sealed &&
                   last->position + last->length == stream->written;
    return is_open ? last : NULL;
}

bool dio_checksums_continue(const struct dio_client_stream *stream)
{
    return unsealed(stream) != NULL;
}

struct dio_checksummed *dio_checksums_append(struct dio_client *client,
                                             struct dio_client_stream *stream, uint64_t position)
{
    if (client->checksum_count >= client->checksums_max)
        return NULL;
    struct dio_checksummed *appended = calloc(1, sizeof *appended);
    if (!appended)
        return NULL;
    appended->position = position;
    dio_list_init(&appended->in_stream);
    dio_list_move_to_end(&stream->checksums, &appended->in_stream);
    client->checksum_count++;
    return appended;
}

/* One that cannot be kept is taken again when its extent is sent. */
void dio_checksums_note(struct dio_client *client, struct dio_client_stream *stream,
                        uint64_t size_bytes, uint64_t checksum)
{
    if (checksum == DIO_NO_CHECKSUM)
        return;
    struct dio_checksummed *extent = unsealed(stream);
    if (!extent && !(extent = dio_checksums_append(client, stream, stream->written)))
        return;
    extent->length += (uint32_t)size_bytes;
    extent->checksum = checksum;
}

static struct dio_checksummed *first_unannounced(struct dio_client_stream *stream)
{
    struct dio_checksummed *each = stream->announced_checksum;
    if (!each)
        each = dio_list_first(&stream->checksums, struct dio_checksummed, in_stream);
    while (each && each->position < stream->announced) {
        stream->announced_checksum = each;
        each = dio_list_next(&stream->checksums, each, struct dio_checksummed, in_stream);
    }
    return each;
}

/* A checksum is of no use to a server whose blocks are smaller than its extent. */
void dio_checksums_apply(struct dio_client_stream *stream, struct dio_extent *extent)
{
    const struct dio_checksummed *next = first_unannounced(stream);
    if (!next)
        return;
    if (next->position > extent->position) {
        extent->length = (uint32_t)dio_min(extent->length, next->position - extent->position);
    } else if (next->length <= extent->length) {
        extent->length = next->length;
        extent->checksum = next->checksum;
    }
}

void dio_checksums_release(struct dio_client *client, struct dio_client_stream *stream)
{
    dio_list_each (each, &stream->checksums, struct dio_checksummed, in_stream) {
        if (each->position >= stream->released)
            return;
        if (stream->announced_checksum == each)
            stream->announced_checksum = NULL;
        dio_list_remove(&each->in_stream);
        client->checksum_count--;
        free(each);
    }
}

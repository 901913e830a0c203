/* Setting a client up to be served in place, and its bounce buffer. */
#include "core/client_private.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A lent extent's copy, from its request to send until it is durable or its epoch ends. */
struct dio_bounce {
    struct dio_list in_stream;
    uint64_t end_position;
    struct dio_allotment allotment;
};

void dio_client_serve_in_place(struct dio_client *client, const struct dio_in_place_config *config)
{
    client->config.ack_mode = DIO_ACK_DURABLE;
    client->alignment_bytes = config->alignment_bytes;
    client->intents.log = config->log;
    dio_buffer_init(&client->bounce, config->bounce_bytes);
}

static size_t directory_length(const char *name)
{
    size_t length = strlen(name);
    while (length > 0 && name[length - 1] != '/')
        length--;
    return length;
}

bool dio_client_has_closed_part(const struct dio_client *client, const char *part)
{
    size_t length = directory_length(part);
    dio_list_each (stream, &client->closed, struct dio_client_stream, in_client) {
        if (directory_length(stream->name) == length && memcmp(stream->name, part, length) == 0)
            return true;
    }
    return false;
}

uint32_t dio_client_unsent_commits(const struct dio_client *client)
{
    uint32_t count = 0;
    dio_list_each (stream, &client->closed, struct dio_client_stream, in_client)
        count += !stream->may_have_committed;
    return count;
}

/* A quarter is kept for streams that have none, so that a stalled one leaves room for the rest. */
int dio_bounce_take(struct dio_client *client, struct dio_client_stream *stream,
                    struct dio_client_action *action)
{
    struct dio_extent *extent = &action->message.extent;
    struct dio_demand demand = {
        .head_bytes = dio_min(extent->length, client->bounce.size_bytes / 2),
        .step_bytes = 1,
        .alignment_bytes = client->alignment_bytes,
        .offset = extent->offset,
    };
    demand.most_bytes = demand.head_bytes;
    if (!dio_list_empty(&stream->bounces) &&
        client->bounce.free_bytes < demand.head_bytes + client->bounce.size_bytes / 4)
        return -EAGAIN;
    struct dio_bounce *bounce = malloc(sizeof *bounce);
    if (!bounce)
        return -ENOMEM;
    if (!dio_buffer_grant(&client->bounce, &bounce->allotment, demand)) {
        free(bounce);
        return -EAGAIN;
    }
    extent->length = (uint32_t)demand.head_bytes;
    action->bounce_start = bounce->allotment.start;
    bounce->end_position = extent->position + extent->length;
    dio_list_init(&bounce->in_stream);
    dio_list_move_to_end(&stream->bounces, &bounce->in_stream);
    return 0;
}

void dio_bounce_release(struct dio_client *client, struct dio_client_stream *stream,
                        uint64_t position)
{
    dio_list_each (bounce, &stream->bounces, struct dio_bounce, in_stream) {
        if (bounce->end_position > position)
            return;
        dio_buffer_return(&client->bounce, &bounce->allotment);
        dio_list_remove(&bounce->in_stream);
        free(bounce);
    }
}

#include "world.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct packet *pipe_push(struct pipe *pipe, const struct dio_message *message)
{
    struct packet *packet = driver_allocate(sizeof *packet);
    packet->message = *message;
    strncat(packet->text, message->text ? message->text : "", sizeof packet->text - 1);
    *(pipe->first ? &pipe->last->next : &pipe->first) = packet;
    pipe->last = packet;
    return packet;
}

bool pipe_pop(struct pipe *pipe, struct packet *packet)
{
    struct packet *first = pipe->first;
    if (!first)
        return false;
    pipe->first = first->next;
    *packet = *first;
    packet->message.text = packet->text;
    free(first);
    return true;
}

void pipe_clear(struct pipe *pipe)
{
    struct packet packet;
    while (pipe_pop(pipe, &packet))
        continue;
}

static int64_t detail_of(const struct dio_message *message)
{
    switch (message->type) {
    case DIO_OPEN:
        return (int64_t)message->open.position;
    case DIO_EXTENT:
        return (int64_t)message->extent.position;
    case DIO_ACK:
        return (int64_t)message->ack.durable;
    case DIO_FETCH:
        return message->fetch.kind;
    case DIO_FETCHED:
    case DIO_REWIND:
    case DIO_RESULT:
        return message->failure.error;
    default:
        return 0;
    }
}

void trace_message(const char *hearer, const struct dio_message *message)
{
    static const char *const names[DIO_MESSAGE_TYPES_END] = {
        [DIO_OPEN] = "open",      [DIO_EXTENT] = "extent", [DIO_COMMIT] = "commit",
        [DIO_ABORT] = "abort",    [DIO_DETACH] = "detach", [DIO_ACK] = "ack",
        [DIO_REWIND] = "rewind",  [DIO_RESULT] = "result", [DIO_FETCH] = "fetch",
        [DIO_FETCHED] = "fetched"};
    if (names[message->type])
        trace(hearer, "hears %s %" PRIu64 ".%" PRId64 " epoch %u (%" PRId64 ") %s",
              names[message->type], message->stream.client,
              (int64_t)(message->stream.serial - FIRST_SERIAL), message->stream.epoch,
              detail_of(message), message->text);
}

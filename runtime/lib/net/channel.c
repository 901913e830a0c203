#include "net/channel.h"

#include "base/system.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* More than a peer that reads at all can fall behind by. */
#define OUTPUT_MAX_BYTES (16 * DIO_MIB)

void dio_channel_init(struct dio_channel *channel, int socket)
{
    channel->socket = socket;
    channel->cipher = NULL;
    channel->input_start = channel->input_end = 0;
    channel->output = NULL;
    channel->output_size = channel->output_capacity = 0;
    dio_channel_attach(channel, NULL, 0);
}

void dio_channel_close(struct dio_channel *channel)
{
    if (channel->socket >= 0)
        shutdown(channel->socket, SHUT_WR); /* a forked child may hold the socket too */
    dio_close(&channel->socket);
    if (channel->cipher)
        channel->cipher->destroy(channel->cipher);
    free(channel->output);
    dio_channel_init(channel, -1);
}

void dio_channel_reset(struct dio_channel *channel)
{
    dio_reset_socket(&channel->socket);
    dio_channel_close(channel);
}

ssize_t dio_receive_some(int socket, uint8_t *bytes, size_t size)
{
    ssize_t count = recv(socket, bytes, size, 0);
    if (count == 0)
        return -ECONNRESET;
    return count > 0 ? count : -errno;
}

static ssize_t receive_some(struct dio_channel *channel, uint8_t *bytes, size_t size)
{
    return channel->cipher ? channel->cipher->open(channel->cipher, bytes, size)
                           : dio_receive_some(channel->socket, bytes, size);
}

static ssize_t send_some(struct dio_channel *channel, struct iovec *parts, size_t part_count)
{
    if (channel->cipher)
        return channel->cipher->seal(channel->cipher, parts, part_count);
    struct msghdr header = {.msg_iov = parts, .msg_iovlen = part_count};
    ssize_t count = sendmsg(channel->socket, &header, MSG_NOSIGNAL);
    return count < 0 ? -errno : count;
}

int dio_channel_receive(struct dio_channel *channel, struct dio_message *message)
{
    for (;;) {
        uint32_t held = channel->input_end - channel->input_start;
        int frame_size = dio_wire_decode(channel->input + channel->input_start, held, message);
        if (frame_size < 0)
            return frame_size;
        if (frame_size > 0) {
            channel->input_start += (uint32_t)frame_size;
            return 0;
        }
        memmove(channel->input, channel->input + channel->input_start, held);
        channel->input_start = 0;
        channel->input_end = held;
        ssize_t count = receive_some(channel, channel->input + held, sizeof channel->input - held);
        if (count < 0)
            return (int)count;
        channel->input_end += (uint32_t)count;
    }
}

int dio_channel_queue(struct dio_channel *channel, const struct dio_message *message)
{
    if (channel->output_capacity - channel->output_size < DIO_FRAME_MAX_BYTES) {
        size_t capacity = 2 * dio_max(channel->output_capacity, DIO_FRAME_MAX_BYTES);
        uint8_t *grown = capacity <= OUTPUT_MAX_BYTES ? realloc(channel->output, capacity) : NULL;
        if (!grown)
            return -ENOBUFS;
        channel->output = grown;
        channel->output_capacity = capacity;
    }
    channel->output_size += dio_wire_encode(message, channel->output + channel->output_size);
    return 0;
}

void dio_channel_attach(struct dio_channel *channel, const uint8_t *payload, size_t size)
{
    channel->payload = payload;
    channel->payload_size = size;
    channel->payload_place = channel->output_size;
}

int dio_channel_flush(struct dio_channel *channel)
{
    while (channel->output_size + channel->payload_size > 0) {
        size_t ahead = channel->payload_size > 0 ? channel->payload_place : channel->output_size;
        struct iovec parts[] = {{channel->output, ahead},
                                {(void *)channel->payload, channel->payload_size}};
        ssize_t count = send_some(channel, parts, DIO_COUNT(parts));
        if (count < 0)
            return (int)count;
        size_t of_output = dio_min((size_t)count, ahead), of_payload = (size_t)count - of_output;
        channel->output_size -= of_output;
        channel->payload_place = ahead - of_output;
        if (channel->output_size > 0)
            memmove(channel->output, channel->output + of_output, channel->output_size);
        if (of_payload > 0) {
            channel->payload += of_payload;
            channel->payload_size -= of_payload;
        }
    }
    return channel->cipher ? (int)send_some(channel, NULL, 0) : 0;
}

int dio_channel_receive_payload(struct dio_channel *channel, uint8_t **payload, size_t *size)
{
    size_t held = dio_min(*size, channel->input_end - channel->input_start);
    memcpy(*payload, channel->input + channel->input_start, held);
    channel->input_start += (uint32_t)held;
    for (ssize_t count = (ssize_t)held;; count = receive_some(channel, *payload, *size)) {
        if (count < 0)
            return (int)count;
        *payload += count;
        *size -= (size_t)count;
        if (*size == 0)
            return 0;
    }
}

int dio_channel_await(struct dio_channel *channel, struct dio_message *message,
                      uint64_t deadline_ns)
{
    int error;
    while ((error = dio_channel_receive(channel, message)) == -EAGAIN) {
        if (dio_await(channel->socket, POLLIN, deadline_ns) != 0)
            return -ETIMEDOUT;
    }
    return error;
}

int dio_channel_send(struct dio_channel *channel, const struct dio_message *message,
                     uint64_t deadline_ns)
{
    int error = dio_channel_queue(channel, message);
    while (!error && (error = dio_channel_flush(channel)) == -EAGAIN)
        error = dio_await(channel->socket, POLLOUT, deadline_ns);
    return error;
}

int dio_channel_ask(struct dio_channel *channel, struct dio_message *message, uint64_t deadline_ns)
{
    int error = dio_channel_send(channel, message, deadline_ns);
    return error ? error : dio_channel_await(channel, message, deadline_ns);
}

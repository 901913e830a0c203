/* Messages over a socket. One thread may receive while another sends. */
#pragma once

#include "core/wire.h"
#include "net/socket.h"

#include <sys/socket.h>

/* Stands between a channel and its socket. The first two return a count or a negative errno. */
struct dio_cipher {
    ssize_t (*open)(struct dio_cipher *cipher, uint8_t *bytes, size_t size);

    /* Sends what it holds, and only then takes some more, which goes out with the next call. */
    ssize_t (*seal)(struct dio_cipher *cipher, const struct iovec *parts, size_t part_count);

    void (*destroy)(struct dio_cipher *cipher);
};

struct dio_channel {
    int socket;
    struct dio_cipher *cipher;          /* or NULL */
    uint8_t nonces[2][DIO_NONCE_BYTES]; /* of its admission: the daemon's and the caller's */
    uint32_t input_start, input_end;
    uint8_t input[4096];
    uint8_t *output;
    size_t output_size, output_capacity;
    const uint8_t *payload; /* goes out after the first `payload_place` bytes of `output` */
    size_t payload_size, payload_place;
};

/* Returns a positive count, -EAGAIN, or why the connection is over. */
ssize_t dio_receive_some(int socket, uint8_t *bytes, size_t size);

void dio_channel_init(struct dio_channel *channel, int socket);

/* Closing sends what the kernel has taken; resetting drops even that. */
void dio_channel_close(struct dio_channel *channel);
void dio_channel_reset(struct dio_channel *channel);

/* Returns 0 with a message, whose text lasts until the next call; -EAGAIN; or why the connection
 * is over. Call it until -EAGAIN before polling: messages may wait in the buffer. */
int dio_channel_receive(struct dio_channel *channel, struct dio_message *message);

/* Fails with -ENOBUFS if the peer has long stopped reading. */
int dio_channel_queue(struct dio_channel *channel, const struct dio_message *message);

/* Returns -EAGAIN if some output is left for when the socket has room. */
int dio_channel_flush(struct dio_channel *channel);

/* Has payload follow the message just queued, straight from where it lies. It must stay there,
 * and no other be attached, until `payload_size` is 0. */
void dio_channel_attach(struct dio_channel *channel, const uint8_t *payload, size_t size);

/* Takes what has come of the payload that follows a message, advancing the two arguments. Returns
 * -EAGAIN while some is missing. */
int dio_channel_receive_payload(struct dio_channel *channel, uint8_t **payload, size_t *size);

/* These wait, and fail with -ETIMEDOUT at the deadline. */
int dio_channel_await(struct dio_channel *channel, struct dio_message *message,
                      uint64_t deadline_ns);
int dio_channel_send(struct dio_channel *channel, const struct dio_message *message,
                     uint64_t deadline_ns);

/* Sends `message` and replaces it by the answer. */
int dio_channel_ask(struct dio_channel *channel, struct dio_message *message, uint64_t deadline_ns);

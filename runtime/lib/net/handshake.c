#include "net/handshake.h"

#include "base/error.h"
#include "net/admission.h"
#include "net/tls.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/crypto.h>
#include <string.h>

/* The kernel may hold what is in flight, but little that waits: waiting is the scheduler's, and a
 * block that waits could have taken another stream. */
static const int unsent_max_bytes = 256 * 1024;

/* What is signed starts with one of these, and so with no message type, as a proof's does. */
enum purpose {
    PURPOSE_HELLO = 0x80,
    PURPOSE_ANSWER,
    PURPOSE_KEY,
};

struct handshake {
    struct dio_channel *channel;
    const struct dio_credentials *credentials;
    struct dio_hello hello, answer;
};

static size_t append(uint8_t *statement, struct dio_hello hello)
{
    memset(hello.proof, 0, sizeof hello.proof);
    return dio_wire_encode(&(struct dio_message){DIO_LINK, .hello = hello}, statement);
}

static void sign(const struct handshake *handshake, enum purpose purpose,
                 uint8_t signature[DIO_PROOF_BYTES])
{
    uint8_t statement[1 + DIO_NONCE_BYTES * 2 + 2 * DIO_FRAME_MAX_BYTES] = {(uint8_t)purpose};
    size_t size = 1 + sizeof handshake->channel->nonces;
    memcpy(statement + 1, handshake->channel->nonces, size - 1);
    size += append(statement + size, handshake->hello);
    if (purpose != PURPOSE_HELLO)
        size += append(statement + size, handshake->answer);
    dio_sign(handshake->credentials, statement, size, signature);
}

static bool is_signed(const struct handshake *handshake, enum purpose purpose,
                      const struct dio_message *message)
{
    uint8_t expected[DIO_PROOF_BYTES];
    sign(handshake, purpose, expected);
    return CRYPTO_memcmp(expected, message->hello.proof, sizeof expected) == 0;
}

static enum dio_privacy wish_of(const struct dio_link_options *options, bool remote)
{
    if (options->plaintext)
        return DIO_PRIVACY_PLAINTEXT;
    return options->tls || remote ? DIO_PRIVACY_TLS : DIO_PRIVACY_EITHER;
}

/* Both ends come to the same conclusion from the two wishes. */
static int conclude(const struct handshake *handshake, enum dio_tls_side side)
{
    uint8_t sender = handshake->hello.privacy, receiver = handshake->answer.privacy;
    if (sender != DIO_PRIVACY_TLS && receiver != DIO_PRIVACY_TLS)
        return 0;
    if (sender == DIO_PRIVACY_PLAINTEXT || receiver == DIO_PRIVACY_PLAINTEXT)
        return dio_fail(-EPERM,
                        "only the %s has --plaintext, and the other end requires TLS; give "
                        "--plaintext at both ends or at neither",
                        sender == DIO_PRIVACY_PLAINTEXT ? "sender" : "receiver");
    uint8_t key[DIO_PROOF_BYTES];
    sign(handshake, PURPOSE_KEY, key);
    int error = dio_tls_begin(handshake->channel, side, key);
    OPENSSL_cleanse(key, sizeof key);
    return error;
}

static int await_handshake(struct dio_channel *channel, uint64_t deadline_ns)
{
    int error;
    while ((error = dio_tls_shake_hands(channel)) == -EAGAIN) {
        if (dio_await(channel->socket, POLLIN, deadline_ns) != 0)
            return dio_fail(-ETIMEDOUT, "no answer to the TLS handshake");
    }
    return error ? dio_fail(error, "the TLS handshake failed: %s", dio_error_text()) : 0;
}

static int send_hello(struct handshake *handshake, uint64_t deadline_ns)
{
    sign(handshake, PURPOSE_HELLO, handshake->hello.proof);
    struct dio_message message = {DIO_LINK, .hello = handshake->hello};
    int error = dio_channel_ask(handshake->channel, &message, deadline_ns);
    if (error)
        return dio_fail(error, "no answer: %s", dio_strerror(error));
    handshake->answer = message.hello;
    if (message.type != DIO_LINK || !is_signed(handshake, PURPOSE_ANSWER, &message))
        return dio_fail(-EPROTO, "its answer was altered on the way");
    error = conclude(handshake, DIO_TLS_CALLER);
    if (error || !handshake->channel->cipher)
        return error;
    return await_handshake(handshake->channel, deadline_ns);
}

int dio_link_call(struct dio_channel *channel, const struct dio_link_options *options,
                  const struct dio_contact *receiver, uint64_t link_id, uint32_t index,
                  uint64_t deadline_ns)
{
    const char *address = receiver->addresses[0].text;
    bool relayed;
    int socket =
        dio_dial(&options->routing, address, options->socket_buffer_bytes, deadline_ns, &relayed);
    int error = dio_call_over(channel, socket, address, &receiver->credentials, deadline_ns);
    if (error)
        return error;
    setsockopt(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &unsent_max_bytes, sizeof unsent_max_bytes);

    bool remote = relayed || !dio_peer_is_loopback(socket);
    struct dio_hello hello = {.link = link_id,
                              .timeout_ns = options->stream_timeout_ns,
                              .streams = (uint32_t)options->streams,
                              .index = index,
                              .privacy = (uint8_t)wish_of(options, remote),
                              .remote = remote};
    error = send_hello(&(struct handshake){channel, &receiver->credentials, hello}, deadline_ns);
    if (!error)
        return 0;
    dio_channel_reset(channel);
    return dio_fail(error, "no link to %s: %s", address, dio_error_text());
}

int dio_link_answer(struct dio_channel *channel, const struct dio_link_options *options,
                    const struct dio_credentials *credentials, const struct dio_message *hello)
{
    struct handshake handshake = {channel, credentials, hello->hello, hello->hello};
    if (hello->type != DIO_LINK || !is_signed(&handshake, PURPOSE_HELLO, hello))
        return dio_fail(-EPROTO, "its greeting is missing, or was altered on the way");
    /* A relay on this node makes a distant sender look local. */
    handshake.answer.remote |= !dio_peer_is_loopback(channel->socket);
    handshake.answer.privacy = (uint8_t)wish_of(options, handshake.answer.remote);
    sign(&handshake, PURPOSE_ANSWER, handshake.answer.proof);
    int error =
        dio_channel_send(channel, &(struct dio_message){DIO_LINK, .hello = handshake.answer}, 0);
    return error ? dio_fail(error, "%s", dio_strerror(error))
                 : conclude(&handshake, DIO_TLS_DAEMON);
}

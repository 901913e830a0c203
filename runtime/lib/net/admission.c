#include "net/admission.h"

#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <string.h>

/* Without memory OpenSSL leaves the random filling, which convinces nobody. */
void dio_sign(const struct dio_credentials *credentials, const uint8_t *statement, size_t size,
              uint8_t signature[DIO_PROOF_BYTES])
{
    dio_random_fill(signature, DIO_PROOF_BYTES);
    HMAC(EVP_sha256(), credentials->secret, DIO_SECRET_BYTES, statement, size, signature, NULL);
}

/* The type is part of what is signed, so that one side's proof cannot be played back as the
 * other's. */
static void prove(const struct dio_credentials *credentials, enum dio_message_type type,
                  const uint8_t *daemon_nonce, const uint8_t *caller_nonce,
                  uint8_t proof[DIO_PROOF_BYTES])
{
    uint8_t statement[1 + 2 * DIO_NONCE_BYTES] = {(uint8_t)type};
    memcpy(statement + 1, daemon_nonce, DIO_NONCE_BYTES);
    memcpy(statement + 1 + DIO_NONCE_BYTES, caller_nonce, DIO_NONCE_BYTES);
    dio_sign(credentials, statement, sizeof statement, proof);
}

static bool is_proven(const struct dio_credentials *credentials, const struct dio_message *message,
                      const uint8_t *daemon_nonce, const uint8_t *caller_nonce)
{
    uint8_t expected[DIO_PROOF_BYTES];
    prove(credentials, message->type, daemon_nonce, caller_nonce, expected);
    return CRYPTO_memcmp(expected, message->admission.proof, DIO_PROOF_BYTES) == 0;
}

static struct dio_message greeting(enum dio_message_type type,
                                   const struct dio_credentials *credentials)
{
    struct dio_message message = {
        .type = type,
        .admission = {DIO_WIRE_MAGIC, DIO_WIRE_VERSION, credentials->identity},
    };
    dio_random_fill(message.admission.nonce, DIO_NONCE_BYTES);
    return message;
}

struct dio_message dio_challenge(const struct dio_credentials *credentials)
{
    return greeting(DIO_CHALLENGE, credentials);
}

struct dio_message dio_judge(const struct dio_credentials *credentials,
                             const uint8_t challenge_nonce[DIO_NONCE_BYTES],
                             const struct dio_message *answer)
{
    if (answer->type != DIO_PROOF ||
        !is_proven(credentials, answer, challenge_nonce, answer->admission.nonce))
        return (struct dio_message){DIO_REFUSED, .failure.error = -EACCES};
    struct dio_message verdict = greeting(DIO_ADMITTED, credentials);
    prove(credentials, DIO_ADMITTED, challenge_nonce, answer->admission.nonce,
          verdict.admission.proof);
    return verdict;
}

static int check_challenge(const struct dio_message *challenge, const char *address,
                           const struct dio_credentials *credentials)
{
    if (challenge->type != DIO_CHALLENGE || challenge->admission.magic != DIO_WIRE_MAGIC ||
        challenge->admission.identity != credentials->identity)
        return dio_fail(-ESTALE, "something else listens at %s now", address);
    if (challenge->admission.version != DIO_WIRE_VERSION)
        return dio_fail(-EPROTONOSUPPORT, "%s speaks protocol version %u, and this release %d",
                        address, challenge->admission.version, DIO_WIRE_VERSION);
    return 0;
}

static int shake_hands(struct dio_channel *channel, const char *address,
                       const struct dio_credentials *credentials, uint64_t deadline_ns)
{
    struct dio_message challenge;
    int error = dio_channel_await(channel, &challenge, deadline_ns);
    if (error)
        return dio_fail(error, "no greeting from %s: %s", address, dio_strerror(error));
    error = check_challenge(&challenge, address, credentials);
    if (error)
        return error;

    struct dio_message proof = greeting(DIO_PROOF, credentials);
    const uint8_t *daemon_nonce = challenge.admission.nonce, *own_nonce = proof.admission.nonce;
    prove(credentials, DIO_PROOF, daemon_nonce, own_nonce, proof.admission.proof);
    memcpy(channel->nonces[0], daemon_nonce, DIO_NONCE_BYTES);
    memcpy(channel->nonces[1], own_nonce, DIO_NONCE_BYTES);
    struct dio_message verdict = proof;
    error = dio_channel_ask(channel, &verdict, deadline_ns);
    if (error)
        return dio_fail(error, "no answer from %s: %s", address, dio_strerror(error));
    if (verdict.type != DIO_ADMITTED || !is_proven(credentials, &verdict, daemon_nonce, own_nonce))
        return dio_fail(-EACCES, "the daemon at %s has another secret than the contact file",
                        address);
    return 0;
}

int dio_call(struct dio_channel *channel, const char *address,
             const struct dio_credentials *credentials, uint64_t deadline_ns)
{
    return dio_call_over(channel, dio_connect(address, deadline_ns), address, credentials,
                         deadline_ns);
}

int dio_call_over(struct dio_channel *channel, int socket, const char *address,
                  const struct dio_credentials *credentials, uint64_t deadline_ns)
{
    dio_channel_init(channel, socket);
    int error = socket < 0 ? socket : shake_hands(channel, address, credentials, deadline_ns);
    if (error)
        dio_channel_reset(channel);
    return error;
}

bool dio_call_found_nobody(int error)
{
    return error == -ECONNREFUSED || error == -ESTALE;
}

/*
 * Challenge and response, on every connection, before anything else is read:
 *
 *     daemon: CHALLENGE (identity, nonce)   caller: PROOF (nonce, proof)   daemon: ADMITTED (proof)
 *
 * A proof is an HMAC of both nonces under the contact file's secret, so each side learns that the
 * other has the secret, and neither sends it.
 */
#pragma once

#include "net/channel.h"
#include "net/contact.h"

/* The caller's side: connects `channel`. Fails with -EACCES for a wrong secret, with
 * -EPROTONOSUPPORT for another wire version, and otherwise with something that may pass. */
int dio_call(struct dio_channel *channel, const char *address,
             const struct dio_credentials *credentials, uint64_t deadline_ns);

/* The same over a socket that leads to `address`, or the error that came in its place. */
int dio_call_over(struct dio_channel *channel, int socket, const char *address,
                  const struct dio_credentials *credentials, uint64_t deadline_ns);

/* Whether dio_call's failure proves that no daemon of this contact file listens there any more. */
bool dio_call_found_nobody(int error);

/* An HMAC under the secret. The first byte of a statement says what it is for. */
void dio_sign(const struct dio_credentials *credentials, const uint8_t *statement, size_t size,
              uint8_t signature[DIO_PROOF_BYTES]);

/* The daemon's side. */
struct dio_message dio_challenge(const struct dio_credentials *credentials);

/* Returns ADMITTED or REFUSED. */
struct dio_message dio_judge(const struct dio_credentials *credentials,
                             const uint8_t challenge_nonce[DIO_NONCE_BYTES],
                             const struct dio_message *answer);

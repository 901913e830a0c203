/* TLS 1.3 on a channel, with a pre-shared key and an ephemeral key exchange. There are no
 * certificates, no session tickets and no early data. */
#pragma once

#include "net/channel.h"

enum dio_tls_side {
    DIO_TLS_CALLER,
    DIO_TLS_DAEMON,
};

/* From here on the channel's bytes are encrypted. Fails if some have already come in the clear. */
int dio_tls_begin(struct dio_channel *channel, enum dio_tls_side side,
                  const uint8_t key[DIO_PROOF_BYTES]);

/* Returns 0 once the peer has shown that it has the key, -EAGAIN to be called again when the socket
 * is readable, or fails with a message. */
int dio_tls_shake_hands(struct dio_channel *channel);

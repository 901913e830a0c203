/*
 * How one TCP stream becomes part of a link. After admission (admission.h):
 *
 *     sender: LINK (which link and stream, its wish)    receiver: LINK (its wish)    TLS, if wished
 *
 * Each LINK is signed together with the admission's nonce, so that nobody on the path can change a
 * wish or play back an old one. The key for TLS is the signature of both, which is never sent.
 */
#pragma once

#include "net/channel.h"
#include "net/contact.h"
#include "net/link_options.h"

/* The sender's side: connects `channel` as stream `index` of a link, or fails with a message. */
int dio_link_call(struct dio_channel *channel, const struct dio_link_options *options,
                  const struct dio_contact *receiver, uint64_t link_id, uint32_t index,
                  uint64_t deadline_ns);

/* The receiver's side: answers the first message of an admitted channel. If that gives the channel
 * a cipher, dio_tls_shake_hands comes next. Fails with a message. */
int dio_link_answer(struct dio_channel *channel, const struct dio_link_options *options,
                    const struct dio_credentials *credentials, const struct dio_message *hello);

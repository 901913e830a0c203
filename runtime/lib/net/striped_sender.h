/* The threads that write a link of several streams, one each. Messages are numbered as they are
 * posted, and each goes to whichever stream is free first. striped_receiver.h puts them in order
 * again. */
#pragma once

#include "net/channel.h"
#include "net/sender.h"

struct dio_striped_sender;

/* An idle stream says so often enough for a receiver that waits `timeout_ns`. */
struct dio_striped_sender *dio_striped_sender_start(struct dio_channel *channels, uint32_t count,
                                                    uint64_t timeout_ns);

/* Returns whether all that was posted has gone out. Only an orderly stop waits a moment for it. */
bool dio_striped_sender_stop(struct dio_striped_sender *striped, bool orderly);

void dio_striped_sender_post(struct dio_striped_sender *striped, const struct dio_message *message,
                             const uint8_t *payload, void *token);

/* Reports the extents that have gone out, and returns as dio_sender_pump. Call it when the event
 * is signalled. */
int dio_striped_sender_collect(struct dio_striped_sender *striped,
                               const struct dio_sender_hooks *hooks);
int dio_striped_sender_event(const struct dio_striped_sender *striped);

/* Queues a message, with the payload if it is an extent. */
int dio_link_queue(struct dio_channel *channel, const struct dio_message *message,
                   const uint8_t *payload);

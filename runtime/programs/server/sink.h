/* Where a Streaming thread puts its blocks: the server's own store, or a receiver. A sink posts the
 * destination's replies to Main. All but `identity` and `heartbeat` are for the Streaming thread.
 */
#pragma once

#include "net/sender.h"
#include "server/mailbox.h"
#include "store/store.h"

struct sink {
    uint32_t uplink;
    struct dio_queue *main;
    char *name; /* for messages */

    int (*connect)(struct sink *sink); /* fails with a message */
    void (*disconnect)(struct sink *sink, bool orderly);

    /* Takes an order, when `pump` has returned 0. An extent and its payload are the sink's until it
     * calls sink_finish. A fetch's payload is room for the answer's bytes, and is the sink's
     * until it has posted that answer. Disconnecting gives everything back. */
    int (*begin)(struct sink *sink, struct envelope *order);

    /* Moves data both ways without waiting. Returns -EAGAIN while it can take no more. */
    int (*pump)(struct sink *sink);

    /* What to poll before the next pump; NULL if nothing. */
    void (*watch)(struct sink *sink, struct pollfd watched[DIO_SENDER_WATCHED]);

    /* The same for sinks that end in the same place, or 0 if that is not known yet. */
    uint64_t (*identity)(struct sink *sink);

    /* NULL if the destination sends its own. */
    struct dio_message (*heartbeat)(struct sink *sink);

    void (*destroy)(struct sink *sink);

    bool is_remote, discards;
};

struct sink *sink_to_store(const struct dio_store_config *config);
struct sink *sink_to_receiver(const char *contact_path, const struct dio_link_options *options);

/* An extent has gone, and its buffer is free. */
static inline void sink_finish(struct sink *sink, struct envelope *order)
{
    mailbox_post(sink->main, (struct envelope){.kind = ENVELOPE_SENT,
                                               .uplink = sink->uplink,
                                               .session = order->session,
                                               .slot = order->slot});
    envelope_discard(order);
}

static inline void sink_post_reply(struct sink *sink, const struct dio_message *reply)
{
    mailbox_post(
        sink->main,
        (struct envelope){.kind = ENVELOPE_REPLY, .uplink = sink->uplink, .message = *reply});
}

/* The Streaming thread: it drains the full queue into a sink, and keeps that sink connected. */
#pragma once

#include "server/buffers.h"
#include "server/operators.h"
#include "server/sink.h"

struct streamer;

/* A rate of 0 is no limit. */
struct streamer *streamer_start(struct sink *sink, const struct buffers *buffers,
                                uint64_t uplink_bytes_per_s, struct operators *operators);

/* ENVELOPE_FORWARD or ENVELOPE_DROP_LINK, with the session of the last ENVELOPE_LINK_UP; or
 * ENVELOPE_VERDICT. */
/* For Main. Orders wait until they are posted, so that adjacent blocks arrive together. */
void streamer_order(struct streamer *streamer, struct envelope envelope);
void streamer_post_orders(struct streamer *streamer);
void streamer_stop(struct streamer *streamer);

/*
 * The workers that encode one uplink's blocks while these wait their turn in the Streaming thread's
 * queue. A block is replaced within its own buffer, and only by a proven encoding, so it can go out
 * whatever becomes of its worker. Every function is for the Streaming thread.
 */
#pragma once

#include "pipeline/pipeline.h"
#include "server/mailbox.h"

struct encoder;

/* Signals `event` whenever a block is finished. */
struct encoder *encoder_start(int event);
void encoder_stop(struct encoder *encoder);
uint32_t encoder_workers(const struct encoder *encoder);

/* Blocks wait until there is a chain to use. */
void encoder_submit(struct encoder *encoder, struct envelope *order);
void encoder_use(struct encoder *encoder, struct dio_pipeline *pipeline);

/* Forgets the chain, and leaves plain the blocks that no worker has begun. */
void encoder_rest(struct encoder *encoder);

/* Returns 0 if the block is finished, and otherwise when to ask again at the latest. A worker that
 * takes too long loses its block, which counts as a failure. */
uint64_t encoder_busy_until_ns(struct encoder *encoder, struct envelope *order);

/* Returns whether an encoding has failed since the last call, and leaves the message. */
bool encoder_take_failure(struct encoder *encoder);

/*
 * The receiving end of a link: its TCP streams, each with a thread that reads and decrypts one
 * message, waits for that message's turn, and serves it. So a link holds one block for each stream,
 * and what is further ahead waits in the kernel. If one stream fails, all are cut.
 */
#pragma once

#include "net/channel.h"

struct dio_bundle;

struct dio_bundle_hooks {
    /* One call at a time, in the order of sending. `payload` holds an extent's bytes, or is room
     * for those that a fetch asks for. An error ends the link. */
    int (*serve)(void *context, const struct dio_message *message, uint8_t *payload);

    /* The last call. The error is -ETIME if one of several streams fell silent. */
    void (*ended)(void *context, int error);

    void *context;
};

/* The creator fills in every channel. */
struct dio_bundle *dio_bundle_create(uint32_t streams, uint64_t timeout_ns);
struct dio_channel *dio_bundle_channel(struct dio_bundle *bundle, uint32_t index);

void dio_bundle_start(struct dio_bundle *bundle, struct dio_bundle_hooks hooks);

/* Waits for the end, and frees the bundle. */
void dio_bundle_join(struct dio_bundle *bundle);

/* From any thread, without waiting. What the socket will not take now goes out with the next. */
void dio_bundle_reply(struct dio_bundle *bundle, const struct dio_message *message);

/* From `serve`. Waits until the answer and its bytes have gone. */
int dio_bundle_answer(struct dio_bundle *bundle, const struct dio_message *answer,
                      const uint8_t *payload);

/* Ends the link from outside its threads. */
void dio_bundle_cut(struct dio_bundle *bundle);

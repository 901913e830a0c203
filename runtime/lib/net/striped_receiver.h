/*
 * The receiving end of a link: its TCP streams, each with a thread that reads and decrypts one
 * message, waits for that message's turn, and serves it. So while serving waits, a link holds one
 * block for each stream, and what is further ahead waits in the kernel. If one stream fails, all
 * are cut.
 */
#pragma once

#include "net/channel.h"

struct dio_striped_receiver;

/* For an extent's bytes, or for those that a fetch asks for. */
struct dio_room {
    uint8_t *bytes;
    void *token;
};

struct dio_striped_receiver_hooks {
    /* From all streams at once, ahead of their turns, so it must not wait. Without bytes in the
     * result, the link ends with -ENOMEM. */
    struct dio_room (*take_room)(void *context, const struct dio_message *message);

    /* For a message that will not be served. */
    void (*return_room)(void *token);

    /* One call at a time, in the order of sending. It takes over the message's room, if `token` is
     * not NULL. An error ends the link. */
    int (*serve)(void *context, const struct dio_message *message, void *token);

    /* The last call. The error is -ETIME if one of several streams fell silent. */
    void (*ended)(void *context, int error);

    void *context;
};

/* The creator fills in every channel. */
struct dio_striped_receiver *dio_striped_receiver_create(uint32_t streams, uint64_t timeout_ns);
struct dio_channel *dio_striped_receiver_channel(struct dio_striped_receiver *striped,
                                                 uint32_t index);

void dio_striped_receiver_start(struct dio_striped_receiver *striped,
                                struct dio_striped_receiver_hooks hooks);

/* Waits for the end, and frees the striped receiver. */
void dio_striped_receiver_join(struct dio_striped_receiver *striped);

/* From any thread, without waiting. What the socket will not take now goes out with the next. */
void dio_striped_receiver_reply(struct dio_striped_receiver *striped,
                                const struct dio_message *message);

/* From one thread at a time. Waits until the answer and its bytes have gone, or the link has. */
void dio_striped_receiver_answer(struct dio_striped_receiver *striped,
                                 const struct dio_message *answer, const uint8_t *payload);

/* Ends the link from outside its threads. */
void dio_striped_receiver_cut(struct dio_striped_receiver *striped);

/*
 * The sending end of a link to a receiver. The receiver takes the messages in the order they were
 * sent, however many TCP streams carry them. One thread drives a sender:
 *
 *     while ((error = dio_sender_pump(sender)) == 0 && there is a message)
 *         dio_sender_send(sender, &message, payload, token);
 *     unless the link is over: dio_sender_watch(sender, watched), poll, and again
 *
 * The receiver sends a heartbeat five times a second. How long to bear its silence is the caller's
 * to decide.
 */
#pragma once

#include "core/message.h"
#include "net/contact.h"
#include "net/link_options.h"

enum {
    DIO_SENDER_WATCHED = 2
};

struct dio_sender;

/* They are called only from within dio_sender_pump, and must not call the sender. */
struct dio_sender_hooks {
    /* An extent's payload is free again; out of order if there are several streams. May be NULL. */
    void (*sent)(void *context, void *token);

    /* The reply's text lasts until the hook returns. The bytes of a DIO_FETCHED are in place. */
    void (*reply)(void *context, const struct dio_message *reply);

    void *context;
};

/* Connects all streams at once, or fails with a message. Ask dio_dial_is_hopeless whether to try
 * again. The contact file is read each time, for the receiver may have a new address. */
int dio_sender_connect(const struct dio_link_options *options, const char *contact_path,
                       struct dio_sender_hooks hooks, uint64_t deadline_ns,
                       struct dio_sender **sender);

/* Frees the sender, and with it every payload, without a hook. An orderly close lets the receiver
 * have what was sent; otherwise even what the kernel holds is dropped. */
void dio_sender_close(struct dio_sender *sender, bool orderly);

/* Moves data both ways without waiting. Returns 0 if the sender takes another message, -EAGAIN if
 * not yet, or why the link is over. */
int dio_sender_pump(struct dio_sender *sender);

/* Only call it once after each pump that returned 0, and pump again before polling. The message is
 * copied. An extent's `payload` must stay in place until `sent` has its token: keeping every stream
 * busy takes two for each. A fetch's `payload` is room for the answer's bytes. Answers come in any
 * order. */
int dio_sender_send(struct dio_sender *sender, const struct dio_message *message, uint8_t *payload,
                    void *token);

/* What to poll before the next pump. */
void dio_sender_watch(const struct dio_sender *sender, struct pollfd watched[DIO_SENDER_WATCHED]);

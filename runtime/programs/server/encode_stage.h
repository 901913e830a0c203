/*
 * The server's end of a link's operators, on its Streaming thread; operators/intake.h is the other.
 * It puts the chain into the pile on each new link and at each change, and has blocks encoded once
 * the destination has said that it can decode them. After any failure they go plain.
 */
#pragma once

#include "server/encoder.h"
#include "server/operators.h"
#include "server/sink.h"

struct transit {
    struct operators *operators;
    struct sink *sink;
    const struct buffers *buffers;
    struct dio_list *pile;
    int bell;
    bool may_encode;

    struct dio_lineup *lineup;
    struct encoder *encoder; /* NULL until a chain encodes */
    uint32_t serial;         /* of the last announcement */
    bool link_is_up, encoding;
};

void transit_link_up(struct transit *transit);

/* On return no worker uses a buffer or a letter. */
void transit_link_down(struct transit *transit);
void transit_close(struct transit *transit);

/* LETTER_OPERATORS and LETTER_VERDICT. */
void transit_change(struct transit *transit);
void transit_hear(struct transit *transit, const struct dio_message *verdict);

/* Call it whenever the bell has rung. */
void transit_tend(struct transit *transit);

/* For an order that has joined the pile, and then for the one at its head: returns 0 if that may
 * go, or else when to ask again at the latest. */
void transit_admit(struct transit *transit, struct letter *order);
uint64_t transit_busy_until_ns(struct transit *transit, struct letter *order);

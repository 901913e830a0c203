/*
 * The server's end of a link's operators, on its Streaming thread; common/decode_stage.h is the
 * other. It puts the chain into the queue on each new link and at each change, and has blocks
 * encoded once the destination has said that it can decode them. After any failure they go plain.
 */
#pragma once

#include "server/buffers.h"
#include "server/encoder.h"
#include "server/operators.h"
#include "server/sink.h"

struct encode_stage {
    struct operators *operators;
    struct sink *sink;
    const struct buffers *buffers;
    struct dio_list *queue;
    int event;
    bool may_encode;

    struct dio_pipeline *pipeline;
    struct encoder *encoder; /* NULL until a chain encodes */
    uint32_t serial;         /* of the last announcement */
    bool link_is_up, encoding;
};

void encode_stage_link_up(struct encode_stage *stage);

/* On return no worker uses a buffer or an envelope. */
void encode_stage_link_down(struct encode_stage *stage);
void encode_stage_close(struct encode_stage *stage);

/* ENVELOPE_OPERATORS and ENVELOPE_VERDICT. */
void encode_stage_change(struct encode_stage *stage);
void encode_stage_hear(struct encode_stage *stage, const struct dio_message *verdict);

/* Call it whenever the event has been signalled. */
void encode_stage_tend(struct encode_stage *stage);

/* For an order that has joined the queue, and then for the one at its head: returns 0 if that may
 * go, or else when to ask again at the latest. */
void encode_stage_admit(struct encode_stage *stage, struct envelope *order);
uint64_t encode_stage_busy_until_ns(struct encode_stage *stage, struct envelope *order);

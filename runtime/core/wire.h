/*
 * Messages as bytes. A frame is
 *
 *     u16 size | u16 ~size | u16 type | fields | text | u64 XXH3 of all that
 *
 * TCP's own checksum is too weak for an offset into a checkpoint, hence the last field. The size
 * is sent twice because a damaged one would have the reader wait for bytes that never come.
 */
#pragma once

#include "core/message.h"

enum {
    DIO_WIRE_MAGIC = 0x54524144, /* "DART" */
    DIO_WIRE_VERSION = 3,
    DIO_FRAME_MAX_BYTES = 1536,
};

/* Returns the size of the frame. */
size_t dio_wire_encode(const struct dio_message *message, uint8_t frame[DIO_FRAME_MAX_BYTES]);

/* Returns the size of the frame that `bytes` starts with, 0 if it is incomplete, or -EPROTO.
 * Every decoded field is within its limit. The message's text points into `bytes`. */
int dio_wire_decode(const uint8_t *bytes, size_t size, struct dio_message *message);

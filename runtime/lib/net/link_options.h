/* What users may say about a link, the same in every program that is at one end of it. */
#pragma once

#include "core/limits.h"
#include "net/dial.h"
#include "net/tcp_tuning.h"

struct dio_link_options {
    bool tls, plaintext;
    uint64_t socket_buffer_bytes; /* 0 leaves it to the kernel */

    /* The sender's alone. */
    uint64_t streams, stream_timeout_ns;
    struct dio_routing routing;
};

#define DIO_LINK_DEFAULTS                                                                          \
    ((struct dio_link_options){.streams = 1, .stream_timeout_ns = 15 * DIO_SECOND_NS})

/* Entries for an option table, given a pointer to options that start as DIO_LINK_DEFAULTS. */
// clang-format off
#define DIO_LINK_OPTIONS(o)                                                                        \
    {"tls", NULL, "encrypt the link on loopback too", .flag = &(o)->tls},                          \
    {"plaintext", NULL, "do not encrypt the link; give it at both ends", .flag = &(o)->plaintext}, \
    DIO_SOCKET_BUFFER_OPTION(&(o)->socket_buffer_bytes)

#define DIO_SENDER_OPTIONS(o)                                                                      \
    {"streams", "N", "TCP streams to the receiver (1)",                                            \
     .number = &(o)->streams, DIO_QUANTITY_COUNT, 1, DIO_LINK_STREAMS_MAX},                        \
    {"stream-timeout", "DURATION", "give the link up if one of several is silent so long (15s)",   \
     .number = &(o)->stream_timeout_ns, DIO_QUANTITY_NANOSECONDS, DIO_TIMEOUT_MIN_NS,              \
     DIO_TIMEOUT_MAX_NS},                                                                          \
    DIO_ROUTING_OPTIONS(&(o)->routing),                                                            \
    DIO_LINK_OPTIONS(o)
// clang-format on

/* Call it once, after parsing. Exits with 2 if the options contradict each other, and logs a line
 * if the kernel will not grant the socket buffers. */
void dio_link_options_validate(struct dio_link_options *options);

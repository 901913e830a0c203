/* TCP's settings for a long path, the same at a link's ends and at its relays. */
#pragma once

#include "base/options.h"

// clang-format off
#define DIO_SOCKET_BUFFER_OPTION(bytes)                                                            \
    {"socket-buffer", "SIZE", "the kernel's buffers for each TCP stream (its own choice)",         \
     .number = (bytes), DIO_QUANTITY_BYTES, 4 * DIO_KIB, 512 * DIO_MIB}
// clang-format on

/* Logs a line if the kernel will not grant that option's value, which is 0 if it was not given. */
void dio_check_socket_buffers(uint64_t asked_bytes);

/* For a socket that leads to a sender. The receiver's heartbeats keep TCP's keep-alive from ever
 * running, so this is what notices that the sender has vanished. It is not for the other direction:
 * it also ends a connection whose peer reads nothing for a minute, as a busy receiver may. */
void dio_expect_acknowledgements(int socket);

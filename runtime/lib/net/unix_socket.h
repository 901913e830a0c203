/* Sockets within a node, for `--provider local`. Like the TCP ones, they are non-blocking and
 * closed on exec. An address is "@NAME" in the abstract namespace, which leaves no file behind.
 * Anyone on the node may connect to it, so admission is as usual. */
#pragma once

#include "base/address.h"
#include "core/base.h"

#define DIO_LOCAL_PROVIDER "local"

static inline bool dio_is_unix_address(const char *address)
{
    return address[0] == '@';
}

/* These return the socket, or fail with a message. A listener gets a random name. */
int dio_unix_listen(struct dio_address *address);
int dio_unix_connect(const char *address);

/* A descriptor travels with one byte of its own, so nothing else may be waiting to be sent or read.
 * Receiving returns it, or -EAGAIN. Both fail without a message. */
int dio_unix_send_descriptor(int socket, int fd);
int dio_unix_receive_descriptor(int socket);

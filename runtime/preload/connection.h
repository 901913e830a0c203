/* A socket to the node's server. Zeroed, it is closed. A program may close any descriptor and use
 * its number again, so this knows its socket by the inode. */
#pragma once

#include "net/cache_link.h"
#include "preload/identity.h"

struct connection {
    int socket;
    struct identity identity;
};

bool connection_is_open(const struct connection *connection);
int connection_open(struct connection *connection, const char *address);
void connection_close(struct connection *connection);

/* Replaces `packet` by its answer. After a failure the connection is closed; -ETIMEDOUT means that
 * the server stands still, and may yet act on the packet. */
int connection_exchange(struct connection *connection, struct dio_cache_packet *packet);

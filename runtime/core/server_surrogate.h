/*
 * A client that is served in place is *absent* once its connection has ended, on either side. It
 * may be looking for another server, or be stopped. Until another server has its memory, this one
 * must still finish its closed streams if it dies.
 */
#pragma once

#include "core/server.h"

/* For a client that lives. Gives -EAGAIN while the driver is to keep its memory, tell it nothing,
 * and ask again: from time to time, and on DIO_SERVER_DROP_PEER. Otherwise the peer is to be
 * reported lost, and this gives the closed streams that a drain has waited for in vain. */
int dio_server_peer_absent(struct dio_server *server, struct dio_peer *peer,
                           const struct dio_bequest *bequest, uint64_t now_ns);

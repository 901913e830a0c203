/* The Fabric thread: it moves the blocks of the pending queue, out of clients' memory or into it.
 */
#pragma once

#include "server/buffers.h"
#include "server/mailbox.h"

struct puller;

/* Exits with a message if the provider cannot be used. The strings must outlive the puller. */
struct puller *puller_start(const char *provider, const char *host, const struct buffers *buffers,
                            struct dio_queue *main);
void puller_stop(struct puller *puller);

/* ENVELOPE_CONNECT, ENVELOPE_PULL, ENVELOPE_PUSH, ENVELOPE_REOPEN_FABRIC, or ENVELOPE_FORGET_PEER,
 * which hands the peer over to be freed.
 */
void puller_order(struct puller *puller, struct envelope envelope);

struct dio_fabric_address puller_address(struct puller *puller);

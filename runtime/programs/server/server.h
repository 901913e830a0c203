/*
 * dartio-server. As in the DART thesis, three threads pass buffers round three queues:
 *
 *   Main (loop.c, connections.c)  owns the core and the control sockets; takes from the empty queue
 *   Fabric (puller.c)             completes the pending queue
 *   Streaming (streamer.c)        drains the full queue; one for each destination
 *
 * With --provider local there is nothing to move, and Main does the Fabric's part (in_place.c).
 * Intercepted programs make no streams, and have a thread of their own (cache.h).
 * Operators are loaded by a thread of their own (operators.c), and encode on workers (encoder.c).
 *
 * The queues themselves, and every decision about them, are the core's.
 */
#pragma once

#include "core/group.h"
#include "core/server.h"
#include "net/acceptor.h"
#include "server/cache.h"
#include "server/in_place.h"
#include "server/options.h"
#include "server/puller.h"
#include "server/status_snapshot.h"
#include "server/streamer.h"
#include "server/timeline.h"

enum {
    ACCEPTOR_TCP,
    ACCEPTOR_LOCAL, /* with --provider local */
    ACCEPTORS_MAX,
};

struct uplink {
    struct sink *sink;
    struct streamer *streamer;
    uint64_t session;
};

struct server {
    const struct server_options *options;
    struct dio_address address;
    struct dio_server *core;
    struct buffers buffers;
    struct dio_queue mailbox;
    struct puller *puller;           /* or, with --provider local, ... */
    struct block_in_place *in_place; /* ... this */
    struct cache *cache;             /* or NULL */
    struct operators *operators;
    struct uplink uplinks[DIO_UPLINKS_MAX];
    uint32_t uplink_count;

    int epoll;
    int stop_fd; /* readable when it is time to drain */
    struct dio_acceptor *acceptors[ACCEPTORS_MAX];
    size_t acceptor_count; /* 0 once draining */
    struct dio_address local_address;
    struct dio_list connections;
    struct dio_list unflushed, finished; /* connections */

    /* What the group and operators learn. */
    struct dio_report report;
    struct status_snapshot snapshot;
    struct timeline timeline;

    /* The group, as its master sees it. */
    struct membership *membership;
    struct dio_group group;
    struct dio_member self;
};

/* main.c: a fingerprint of where this server's files go, or 0 while that is not known. */
uint64_t server_destination(const struct server *server);

/* loop.c: Main's work, until the server has drained. */
void server_run(struct server *server);
struct dio_server_stats server_read_stats(const struct server *server, uint64_t now_ns);
void server_refresh_status(struct server *server);

/*
 * The staging server's state machine: which request to send gets the next empty buffer, which full
 * buffer goes out next, and what to do about peers that stall. It is driven like the client (see
 * client.h).
 *
 * The server keeps nothing that cannot be lost. Whatever goes wrong here or downstream, the client
 * rewinds the stream and sends it again.
 */
#pragma once

#include "core/client_in_place.h"
#include "core/pool.h"
#include "core/scheduler.h"

struct dio_server;
struct dio_peer; /* a client, as the server knows it */

enum {
    /* An uplink is the way to one destination: a directory or a receiver. */
    DIO_UPLINKS_MAX = 2,
    /* One block on the wire and one behind it keep a link busy. More would only take the choice
     * away from the scheduler. Short extents go in as many as make up that much. */
    DIO_BLOCKS_IN_LINK = 2,
    /* Two small blocks are gone before the threads that refill the link have woken. */
    DIO_LINK_MIN_BYTES = 256 * 1024,
};

struct dio_server_config {
    uint32_t buffers, block_bytes;
    struct dio_throttle throttle;
    enum dio_policy policy;
    uint32_t uplinks;
    uint32_t link_min_bytes; /* DIO_LINK_MIN_BYTES, but for tests whose blocks are a few bytes */
    uint32_t uplink_streams[DIO_UPLINKS_MAX]; /* each TCP stream is kept busy so; 0 counts as 1 */
    bool uplink_is_store[DIO_UPLINKS_MAX];    /* it writes straight from the pool's buffers */
    bool is_paced; /* the driver holds the uplinks to a rate: even a store is behind a wire */
    const char *uplink_names[DIO_UPLINKS_MAX]; /* for error messages; must outlive the server */

    /* A pure function from a stream's name to its uplink. NULL always takes uplink 0. */
    uint32_t (*uplink_of)(const void *context, const char *name);
    const void *uplink_context;

    bool faultless; /* peers never fail, as in the model: no heartbeats, no stalled pulls */
};

struct dio_server *dio_server_create(const struct dio_server_config *config);
void dio_server_destroy(struct dio_server *server);

/* Clients, of which a draining server takes no more. `user` is the driver's and comes back in
 * actions, last of all in DIO_SERVER_FORGET. */

struct dio_peer *dio_server_add_peer(struct dio_server *server, const struct dio_join *join,
                                     void *user);

/* On an error, -EPROTO or -ENOMEM, the driver drops the client. */
int dio_server_receive(struct dio_server *server, struct dio_peer *peer,
                       const struct dio_message *message, uint64_t now_ns);
void dio_server_peer_lost(struct dio_server *server, struct dio_peer *peer, uint64_t now_ns);

/* What a client that is served in place leaves behind. */
struct dio_bequest {
    struct dio_intent_log log;
    uint32_t token;
    uint64_t memory_bytes;
};

/* For when such a client is known to have died or ended. On success the server goes on with its
 * closed streams, pulls them as before, and asks for DIO_SERVER_DROP_PEER at the end. It fails as
 * dio_client_restore does, and then the peer is to be reported lost. */
int dio_server_peer_died(struct dio_server *server, struct dio_peer *peer,
                         const struct dio_bequest *bequest, uint64_t now_ns);

/* The fabric. A push counts as a pull, here and in every limit. */

void dio_server_pull_done(struct dio_server *server, struct dio_slot_ref slot, bool succeeded,
                          uint64_t now_ns);

/* After DIO_SERVER_REOPEN_FABRIC: no earlier pull will touch its buffer again. */
void dio_server_fabric_reopened(struct dio_server *server, uint64_t now_ns);

/* Uplinks. Each starts down. */

void dio_server_uplink_up(struct dio_server *server, uint32_t uplink, uint64_t now_ns);

/* Whatever was handed to the link is void, and its buffers are no longer used. */
void dio_server_uplink_down(struct dio_server *server, uint32_t uplink, uint64_t now_ns);

/* Only for a paced store: the block has left the wire, but its buffer is still in use. */
void dio_server_send_crossed(struct dio_server *server, struct dio_slot_ref slot);
void dio_server_send_done(struct dio_server *server, struct dio_slot_ref slot, uint64_t now_ns);
void dio_server_uplink_receive(struct dio_server *server, uint32_t uplink,
                               const struct dio_message *message, uint64_t now_ns);
bool dio_server_uplinks_are_up(const struct dio_server *server);

/* So many workers encode the uplink's blocks on their way. Each is given as much as the wire. */
void dio_server_set_encoders(struct dio_server *server, uint32_t uplink, uint32_t workers);

/* The operator and the group. */

/* Takes effect from the next pull on. */
void dio_server_set_throttle(struct dio_server *server, struct dio_throttle throttle);
struct dio_throttle dio_server_throttle(const struct dio_server *server);

/* Asks every client to finish its closed streams and leave. */
void dio_server_drain(struct dio_server *server, uint64_t now_ns);
bool dio_server_is_drained(const struct dio_server *server);
uint64_t dio_server_streams_lost_in_drain(const struct dio_server *server);

/* Asks busy clients to move to the server at `address` when they are between streams. */
void dio_server_shed(struct dio_server *server, uint32_t count, const char *address);

struct dio_server_stats dio_server_read_stats(const struct dio_server *server, uint64_t now_ns);

uint64_t dio_server_deadline_ns(const struct dio_server *server);
void dio_server_tick(struct dio_server *server, uint64_t now_ns);

enum dio_server_action_type {
    DIO_SERVER_PULL,      /* read `message.extent` from `user` into `slot`; report pull_done */
    DIO_SERVER_PUSH,      /* the other way, until `user` has it; report pull_done */
    DIO_SERVER_FORWARD,   /* send `message` down `uplink`. After an extent, send `slot` and
                             report send_done. Put the bytes that answer a fetch in `slot`
                             before reporting that answer */
    DIO_SERVER_TELL,      /* send `message` to `user` */
    DIO_SERVER_DROP_PEER, /* close the connection of `user`; report peer_lost */
    DIO_SERVER_FORGET,    /* `user` is lost and its last pull has ended */
    DIO_SERVER_DROP_LINK, /* close the link of `uplink`; report uplink_down, and connect again */
    DIO_SERVER_REOPEN_FABRIC, /* the only sure way to end a pull; report fabric_reopened */
    DIO_SERVER_REPORT_LOSS,   /* a dead client's stream, named in `message`, was not committed */
};

struct dio_server_action {
    enum dio_server_action_type type;
    void *user;
    uint32_t uplink;
    struct dio_slot_ref slot;
    struct dio_message message;
};

bool dio_server_next_action(struct dio_server *server, struct dio_server_action *action,
                            uint64_t now_ns);

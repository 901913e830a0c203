/* Shared by the server's parts, which are listed at the end. */
#pragma once

#include "core/server.h"
#include "core/table.h"

/* A request to send, from its arrival until its block is handed to the link. */
struct dio_request {
    struct dio_list in_stream;
    struct dio_extent extent;
    uint64_t ready_ns, arrived_ns;
    uint64_t ordinal; /* in this epoch */
    struct dio_slot *slot;
};

enum dio_stream_stage {
    DIO_STAGE_HELD,     /* the destination has not been told of it */
    DIO_STAGE_FLOWING,  /* blocks are pulled and sent */
    DIO_STAGE_DECIDING, /* the commit or the abort is on its way: the result will come */
    DIO_STAGE_OVER,     /* only last words and unfinished pulls keep it */
};

struct dio_server_fetch {
    struct dio_fetch asked;
    struct dio_fetched answer;
};

/* One epoch of a stream, or a fetch. Its requests are, in order: staged (full, like all before
 * them), being pulled or full out of order (from `first_unstaged`), and waiting (from
 * `first_waiting`). */
struct dio_server_stream {
    struct dio_table_entry by_id;
    struct dio_peer *peer;
    struct dio_uplink *uplink;
    struct dio_list in_peer, in_uplink;
    struct dio_list in_forward, in_tell; /* queued while it has something to say either way */
    enum dio_stream_stage stage;

    struct dio_list requests;
    struct dio_request *first_unstaged, *first_waiting;
    struct dio_candidate for_pull, for_send;
    struct dio_scheduler *pull_scheduler; /* the uplink's, or the peer's while parked */
    uint64_t requests_made;
    uint32_t pulls_in_flight, blocks_sending, blocks_in_store;
    bool is_ready; /* the destination has its partial file */
    bool deferred; /* out of the schedulers until its client computes, or until ... */
    struct dio_heap_node by_due_time;

    struct dio_open open;
    uint64_t announced; /* position */
    struct dio_ack ack;
    bool closed;
    struct dio_commit commit;
    char *final_name;
    struct dio_server_fetch *fetch; /* or NULL */

    enum dio_message_type to_destination, to_client; /* the word it owes each, or 0 */
    int error;
    char *reason;
    char name[];
};

/* A client's hold on its run and rank, which the destination keeps. A client may be back before
 * its old connection is known to be lost, so several peers can stand for one claim. */
struct dio_claim {
    struct dio_uplink *uplink; /* NULL without one */
    struct dio_list twins;
    struct dio_table_entry by_client; /* one of the twins is in the table */
    struct dio_stream_id id;
    uint64_t run;
    uint32_t rank;
};

struct dio_peer {
    struct dio_list in_server; /* idle, busy or lost */
    struct dio_list in_outbox; /* for a heartbeat, unless a flag below says otherwise */
    struct dio_list streams;
    void *user;
    struct dio_join join;
    struct dio_claim claim;
    struct dio_stream_id followed[DIO_UPLINKS_MAX]; /* its last request to move a cursor there */
    struct dio_client *surrogate;                   /* once the client has died; or NULL */
    struct dio_list in_surrogates;
    uint32_t stream_count, request_count;

    /* A peer holds only a few buffers that it alone can free. Past that, its streams are parked. */
    uint32_t unstaged_count;
    uint32_t loading_count; /* of those, the ones that wait for the destination instead */
    struct dio_scheduler parked[DIO_UPLINKS_MAX];
    uint32_t quarantined_count, failures_in_a_row;
    bool suspect; /* no pulls until it answers a heartbeat */

    uint64_t holding_since_ns; /* when it asked for its pulls to be held, or DIO_NEVER */
    uint32_t deferred_count;

    uint64_t progress, progressed_ns, heartbeat_ns;
    uint64_t uplink_progress_seen[DIO_UPLINKS_MAX];
    uint32_t slow_uplink;
    uint64_t dismissed_ns; /* when it was told to finish its closed streams and go, or DIO_NEVER */
    bool owes_leave, asked_to_move, to_drop, lost;
};

/* How many buffers an uplink and its streams may take. */
struct dio_uplink_shares {
    uint32_t of_pool;
    uint32_t until_ready; /* one stream, before its partial file exists */
    uint32_t in_store;    /* one stream */
    uint32_t spare;       /* kept from streams that have filled their share of the store */
};

struct dio_uplink {
    uint32_t index;
    struct dio_list streams;
    struct dio_list held, forward;
    struct dio_list postponed; /* held for the next link, as this one is closing */
    struct dio_scheduler pulls, sends;
    uint32_t slots_held, encoders;
    uint64_t bytes_in_link; /* on the wire, that is */
    uint32_t blocks_in_store;
    struct dio_uplink_shares shares;
    uint64_t progress, destination_progress;
    uint64_t heard_ns;
    bool up, to_drop;
    bool closing; /* the destination is shutting down */
};

/* Adds up the time during which a count is above zero. */
struct dio_busy_clock {
    uint64_t total_ns, since_ns;
    bool running;
};

enum dio_fabric_state {
    DIO_FABRIC_OPEN,
    DIO_FABRIC_TO_REOPEN,
    DIO_FABRIC_REOPENING,
};

struct dio_server {
    struct dio_server_config config;
    struct dio_pool pool;
    struct dio_uplink uplinks[DIO_UPLINKS_MAX];
    uint32_t next_uplink;
    struct dio_table streams, claims;
    struct dio_list idle_peers, busy_peers, lost_peers;
    struct dio_list outbox;            /* peers that are owed a word of their own */
    struct dio_list tell;              /* streams that owe their client one */
    struct dio_list to_free;           /* streams to free once no action points into them */
    struct dio_list surrogates;        /* peers, in the order of their clients' deaths */
    struct dio_list behind_surrogates; /* streams that wait for one of theirs */
    struct dio_heap deferred;
    enum dio_fabric_state fabric;
    uint64_t stall_ns, probed_ns, tick_ns;
    bool draining;
    uint64_t streams_lost_in_drain;
    char *move_address;
    struct dio_server_stats stats;
    struct dio_busy_clock pull_clock, uplink_clock;
};

/* server_peer.c */
void dio_server_free_peer(struct dio_peer *peer);
void dio_server_reset_peer(struct dio_server *server, struct dio_peer *peer, uint64_t now_ns);
void dio_server_dismiss_peers(struct dio_server *server, uint64_t now_ns);
bool dio_server_next_for_peer(struct dio_server *server, struct dio_server_action *action);

/* server_surrogate.c */
bool dio_server_next_for_surrogates(struct dio_server *server, struct dio_server_action *action,
                                    uint64_t now_ns);
bool dio_server_tell_surrogate(struct dio_server *server, const struct dio_server_action *action,
                               uint64_t now_ns); /* returns whether the action was for one */
bool dio_server_awaits_surrogate(const struct dio_server *server,
                                 const struct dio_server_stream *stream);
void dio_server_hold_locate(struct dio_server *server, struct dio_server_stream *stream);
void dio_server_end_surrogate(struct dio_server *server, struct dio_peer *peer);
uint64_t dio_server_surrogates_deadline_ns(const struct dio_server *server);
void dio_server_tick_surrogates(struct dio_server *server, uint64_t now_ns);

/* server_uplink.c */
void dio_server_init_uplink(struct dio_server *server, uint32_t index);
bool dio_server_next_for_uplink(struct dio_server *server, struct dio_uplink *uplink,
                                struct dio_server_action *action, uint64_t now_ns);

/* server_stream.c: what clients and destinations say of a stream */
struct dio_server_stream *dio_server_find_stream(struct dio_server *server,
                                                 struct dio_stream_id id);
struct dio_uplink *dio_server_uplink_of(struct dio_server *server, const char *name);
bool dio_server_has_room_for(struct dio_server *server, const struct dio_peer *peer,
                             struct dio_stream_id id);
struct dio_server_stream *dio_server_stream_create(struct dio_server *server, struct dio_peer *peer,
                                                   struct dio_uplink *uplink,
                                                   const struct dio_message *message,
                                                   uint64_t now_ns);
int dio_server_add_request(struct dio_server *server, struct dio_server_stream *stream,
                           const struct dio_extent *extent, uint64_t now_ns);
void dio_server_stream_review(struct dio_server *server, struct dio_server_stream *stream);
void dio_server_stream_end(struct dio_server *server, struct dio_server_stream *stream,
                           enum dio_message_type to_client, int error, const char *reason);
void dio_server_stream_free(struct dio_server *server, struct dio_server_stream *stream);
int dio_server_hear_client(struct dio_server *server, struct dio_peer *peer,
                           const struct dio_message *message, uint64_t now_ns);
void dio_server_hear_destination(struct dio_server *server, struct dio_uplink *uplink,
                                 const struct dio_message *message);
bool dio_server_next_forward(struct dio_server *server, struct dio_uplink *uplink,
                             struct dio_server_action *action);
bool dio_server_next_tell(struct dio_server *server, struct dio_server_action *action);

/* server_flow.c: blocks through the pool */
void dio_server_bid(struct dio_server_stream *stream);
void dio_server_unpark(const struct dio_server *server, struct dio_peer *peer);
void dio_server_disown_sends(struct dio_server *server, struct dio_server_stream *stream);
void dio_server_drop_requests(struct dio_server *server, struct dio_server_stream *stream);
void dio_server_quarantine(struct dio_server *server, struct dio_slot *slot, uint64_t now_ns);
void dio_server_end_load(struct dio_server *server, struct dio_slot *slot, uint64_t now_ns);
void dio_server_void_link(struct dio_server *server, struct dio_uplink *uplink, uint64_t now_ns);
bool dio_server_next_send(struct dio_server *server, struct dio_uplink *uplink,
                          struct dio_server_action *action, uint64_t now_ns);
bool dio_server_next_pull(struct dio_server *server, struct dio_server_action *action,
                          uint64_t now_ns);

/* server_fetch.c: reading back */
int dio_server_hear_fetch(struct dio_server *server, struct dio_peer *peer,
                          const struct dio_message *message, uint64_t now_ns);
void dio_server_hear_fetched(struct dio_server *server, struct dio_uplink *uplink,
                             const struct dio_message *answer, uint64_t now_ns);
void dio_server_compose_fetch(struct dio_server *server, struct dio_server_stream *stream,
                              struct dio_server_action *action);
void dio_server_renew_claim(struct dio_server *server, struct dio_peer *peer, uint64_t now_ns);
void dio_server_release_claim(struct dio_server *server, struct dio_peer *peer, uint64_t now_ns);
void dio_server_unfollow(struct dio_server *server, struct dio_peer *peer, uint64_t now_ns);

/* server_phase.c: pulls that wait for the application */
bool dio_server_defer(struct dio_server *server, struct dio_server_stream *stream, uint64_t now_ns);
void dio_server_undefer(struct dio_server *server, struct dio_server_stream *stream);
void dio_server_resume_deferred(struct dio_server *server, uint64_t due_by_ns);
void dio_server_hear_phase(struct dio_server *server, struct dio_peer *peer, struct dio_phase phase,
                           uint64_t now_ns);

/* server_liveness.c */
void dio_server_start_clock(struct dio_server *server, uint64_t now_ns);
void dio_server_suspect(struct dio_peer *peer);
void dio_server_compose_heartbeat(const struct dio_server *server, const struct dio_peer *peer,
                                  struct dio_message *message);

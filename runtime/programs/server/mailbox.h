/* How the server's threads talk. Envelopes name buffers; payload never moves between threads. */
#pragma once

#include "base/queue.h"
#include "core/message.h"
#include "core/pool.h"

enum envelope_kind {
    /* From Main. */
    ENVELOPE_CONNECT,
    ENVELOPE_PULL,
    ENVELOPE_PUSH,
    ENVELOPE_FORGET_PEER,
    ENVELOPE_REOPEN_FABRIC,
    ENVELOPE_FORWARD,
    ENVELOPE_DROP_LINK,
    ENVELOPE_VERDICT,
    ENVELOPE_STOP,

    /* From Main to the thread that loads operators, and from that to the Streaming threads. */
    ENVELOPE_OPERATORS,

    /* To Main. */
    ENVELOPE_PULLED,
    ENVELOPE_PULL_FAILED,
    ENVELOPE_FABRIC_REOPENED,
    ENVELOPE_CROSSED,
    ENVELOPE_SENT,
    ENVELOPE_REPLY,
    ENVELOPE_LINK_UP,
    ENVELOPE_LINK_DOWN,
    ENVELOPE_ENCODERS,
    ENVELOPE_SHED,
};

struct envelope {
    struct dio_list in_queue;
    enum envelope_kind kind;
    uint32_t uplink;
    uint64_t session; /* counts an uplink's links, so that orders for a lost one are dropped */
    uint64_t posted_ns;
    struct dio_slot_ref slot;
    uint8_t *payload;                    /* of a block to forward, or room for one to fetch */
    struct client_memory *client_memory; /* held while the payload lies there, not in the pool */
    struct dio_fabric_peer *peer;
    int socket;
    uint32_t workers;
    bool has_successor; /* the sink is about to get another block */
    bool encoding;      /* until the Streaming thread has it back from the encoder */
    struct dio_list in_encoder;
    struct dio_message message;
};

/* A mailbox is a queue of envelopes with an event of its own. */
void mailbox_init(struct dio_queue *mailbox);
void mailbox_destroy(struct dio_queue *mailbox);

/* Posts a copy, the message's text included. Returns whether the mailbox was empty. */
bool mailbox_post(struct dio_queue *mailbox, struct envelope envelope);

/* Moves every envelope to the end of `queue`. */
void mailbox_collect(struct dio_queue *mailbox, struct dio_list *queue);

struct envelope *envelope_copy(struct envelope envelope);
void envelope_discard(struct envelope *envelope);
void envelopes_discard(struct dio_list *queue);

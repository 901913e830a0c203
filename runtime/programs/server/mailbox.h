/* How the server's threads talk. Letters name buffers; payload never moves between threads. */
#pragma once

#include "core/message.h"
#include "core/pool.h"

#include <pthread.h>

enum letter_kind {
    /* From Main. */
    LETTER_PULL,
    LETTER_PUSH,
    LETTER_FORGET_PEER,
    LETTER_REOPEN_FABRIC,
    LETTER_FORWARD,
    LETTER_DROP_LINK,
    LETTER_VERDICT,
    LETTER_STOP,

    /* From Main to the thread that loads operators, and from that to the Streaming threads. */
    LETTER_OPERATORS,

    /* To Main. */
    LETTER_PULLED,
    LETTER_PULL_FAILED,
    LETTER_FABRIC_REOPENED,
    LETTER_SENT,
    LETTER_REPLY,
    LETTER_LINK_UP,
    LETTER_LINK_DOWN,
    LETTER_ENCODERS,
    LETTER_SHED,
};

struct letter {
    struct dio_list in_pile;
    enum letter_kind kind;
    uint32_t route;
    uint64_t session; /* counts a route's links, so that orders for a lost one are dropped */
    uint64_t posted_ns;
    struct dio_slot_ref slot;
    struct dio_fabric_peer *peer;
    int socket;
    uint32_t workers;
    bool encoding; /* until the Streaming thread has it back from the encoder */
    struct dio_list in_encoder;
    struct dio_message message;
};

struct mailbox {
    pthread_mutex_t lock;
    struct dio_list letters;
    int bell; /* readable when there are letters */
};

void mailbox_init(struct mailbox *mailbox);
void mailbox_destroy(struct mailbox *mailbox);

/* Posts a copy, the message's text included. Returns whether the mailbox was empty. */
bool mailbox_post(struct mailbox *mailbox, struct letter letter);

/* Moves every letter to the end of `pile`. */
void mailbox_collect(struct mailbox *mailbox, struct dio_list *pile);

struct letter *letter_copy(struct letter letter);
void letter_discard(struct letter *letter);
void pile_discard(struct dio_list *pile);

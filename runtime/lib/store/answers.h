/* What the destination does for each kind of fetch. fetches.c says when, and on which thread. */
#pragma once

#include "store/store_private.h"

struct dio_store_fetch {
    struct dio_list in_link, in_pool;
    struct dio_store *store;
    struct dio_store_link *link;
    struct dio_payload *payload; /* or NULL */
    struct dio_hold *hold;       /* for a claim, and for joining a run */
    struct dio_message request;
    struct dio_fetched answer;
    struct dio_waiter waiter; /* for the next step */
    bool has_waited;
    char text[];
};

static inline bool dio_is_about_cursor(enum dio_fetch_kind kind)
{
    return dio_moves_cursor(kind) || kind == DIO_FETCH_UNFOLLOW;
}

/* Fills in `answer`, or fails with a message. For the next step it only moves the cursor. */
int dio_store_serve(struct dio_store_fetch *self);

/* One sender's link: its messages go to the store, and the store's replies go back. */
#pragma once

#include "base/thread_pool.h"
#include "common/decode_stage.h"
#include "net/striped_receiver.h"
#include "receiver/payloads.h"

#include <stdatomic.h>

struct link {
    struct dio_list in_receiver;
    struct dio_store *store;
    struct dio_store_link store_link;
    struct dio_decode_stage decoder;
    struct dio_striped_receiver *striped;
    struct account account;
    struct dio_thread_pool *answerer; /* one thread, from the first fetch of bytes on */
    int finished_event;
    atomic_bool finished;
    bool left_streams;              /* once finished: some had neither a result nor a goodbye */
    atomic_uint_fast64_t active_ns; /* when it last brought a message or the disk worked for it */
    uint64_t progress;
};

/* Signals `finished_event` when the connection has ended and the link is ready to be joined. */
struct link *link_start(struct dio_store *store, struct payloads *payloads,
                        struct dio_decode_stage_rules rules, struct dio_striped_receiver *striped,
                        int finished_event);
void link_join(struct link *link);

void link_send_heartbeat(struct link *link);

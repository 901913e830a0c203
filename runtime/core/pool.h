/*
 * The server's buffers and the thesis's three queues. A slot goes round
 *
 *     empty -> pending (being pulled) -> full -> sending -> empty
 *
 * or, with bytes that are read back,
 *
 *     empty -> loading -> loaded -> pending (being pushed) -> empty
 *
 * A pull or push that takes too long is quarantined: the fabric may still write into its slot at
 * any time, so the slot stays out of use, but it no longer counts as a pull in flight.
 */
#pragma once

#include "core/list.h"

enum dio_slot_state {
    DIO_SLOT_EMPTY,
    DIO_SLOT_PENDING,
    DIO_SLOT_QUARANTINED,
    DIO_SLOT_FULL,
    DIO_SLOT_SENDING,
    DIO_SLOT_LOADING,
    DIO_SLOT_LOADED,
    DIO_SLOT_STATES,
};

/* How drivers name a slot. The generation makes a late or repeated completion harmless. */
struct dio_slot_ref {
    uint32_t index, generation;
};

struct dio_slot {
    struct dio_list in_queue;
    enum dio_slot_state state;
    uint32_t generation;
    uint64_t pull_started_ns;
    struct dio_server_stream *stream; /* while it is sending, NULL if that has ended */
    struct dio_request *request;      /* NULL once nobody wants the contents */
    uint32_t length;
    uint32_t uplink;
    bool is_in_store; /* it is sending, and not on a wire */
};

struct dio_pool {
    struct dio_slot *slots;
    uint32_t size;
    struct dio_list queues[DIO_SLOT_STATES];
    uint32_t lengths[DIO_SLOT_STATES];
};

int dio_pool_init(struct dio_pool *pool, uint32_t size);
void dio_pool_free(struct dio_pool *pool);

/* The slot that has been in `state` longest, or for the empty queue the one most likely to be in
 * cache. NULL if there is none. */
struct dio_slot *dio_pool_first(struct dio_pool *pool, enum dio_slot_state state);
void dio_pool_move(struct dio_pool *pool, struct dio_slot *slot, enum dio_slot_state state);

struct dio_slot_ref dio_pool_ref(const struct dio_pool *pool, const struct dio_slot *slot);

/* NULL if the slot has been emptied since `ref` was made. */
struct dio_slot *dio_pool_resolve(struct dio_pool *pool, struct dio_slot_ref ref);

/* What the sequencer's files share. */
#pragma once

#include "core/cache_table.h"
#include "core/heap.h"
#include "core/interval_tree.h"
#include "core/list.h"
#include "core/sequencer.h"

struct dio_sequencer_node {
    void *user;
    struct dio_list in_sequencer, in_untold;
    struct dio_list callers;
    struct dio_table callers_by_number;
    bool owes_busy_shown;
};

/* It lasts while it has changes or holds, or for good once it is damaged. */
struct cached_file {
    struct dio_table_entry by_key;
    struct dio_list in_sequencer;
    struct dio_interval_tree ranges;            /* that pending changes affect */
    const struct dio_sequencer_node *only_node; /* that has those, or NULL if several may */
    uint64_t users;
    uint64_t truncations, pins, measurers;
    const struct change *removal; /* or NULL */
    uint64_t last_serial, last_point_serial, grows_since;
    uint64_t size_bytes, modified_ns; /* with every change so far */
    bool knows_size;                  /* else the real size may be more */
    bool is_damaged;

    uint64_t landings, started_ns; /* under way; the latest time of any that has begun */
    bool has_stale_time;
};

/* It lasts while it has a change or a claim. A directory has one too, for all its names. */
struct cached_name {
    struct dio_table_entry by_key;
    uint64_t users, last_serial;
    struct change *last_change; /* or NULL */
    struct caller *claimant;    /* or NULL */
    struct dio_list rivals;     /* callers that wait for the release */
};

struct change {
    struct dio_interval range; /* its serial is the change's */
    struct dio_list in_sequencer, in_points, in_caller;
    struct caller *caller;
    enum dio_request_kind kind;
    bool is_bulk;
    uint64_t offset, size_bytes, time_ns;
    uint64_t after;                     /* it waits for every change up to this serial */
    struct cached_file *file, *removed; /* or NULL */
    struct cached_name *name, *new_name, *directory; /* or NULL */
};

struct pin {
    struct dio_list in_caller;
    struct cached_file *file;
};

/* A place in a heap of those who wait for changes to land. */
struct waiter {
    struct dio_heap_node node;
    struct dio_heap *heap; /* or NULL */
};

struct caller {
    struct dio_table_entry by_number;
    struct dio_list in_node;
    struct dio_sequencer_node *node;
    bool is_gone;

    struct dio_cache_request request;
    struct dio_cache_answer answer;
    bool is_asking;
    struct dio_list in_asking; /* among the answered, the held back, or a name's rivals */
    struct waiter to_answer;

    struct dio_list changes;
    uint32_t landing;    /* of the first ones */
    uint64_t landing_ns; /* the time that it gives the file */
    struct dio_list in_ready;
    struct waiter to_land;

    struct cached_name *claims[2];
    bool may_hide;                 /* a new file, for changes were pending when it got its claim */
    struct cached_file *measuring; /* kept while it finds the real size */
    struct dio_list pins;
};

struct dio_sequencer {
    struct dio_list nodes, untold_nodes; /* of the mode */
    enum dio_cache_mode mode;
    uint64_t unaware_nodes; /* that have yet to show that the cache is busy */
    uint64_t linger_ns, idle_at_ns;
    uint64_t hiders; /* callers that may hide a file, which listings skip only while it is busy */
    bool is_draining;

    struct dio_list held_back; /* callers whose changes wait for the unaware nodes */
    struct dio_list answered;
    struct dio_heap awaiting; /* callers, by the serial up to which all must land */

    uint64_t last_serial;
    struct dio_list changes, points; /* pending, by serial */
    struct dio_heap behind_changes;  /* callers, by their first change's `after` */
    struct dio_heap behind_points;   /* callers, by their first change's serial */
    struct dio_list ready;
    uint64_t failed_serial; /* later ones are dropped */
    uint16_t error;

    struct dio_list files;
    struct dio_table files_by_key, names_by_key;
};

static inline void dio_waiter_enter(struct waiter *waiter, struct dio_heap *heap, uint64_t serial)
{
    waiter->heap = heap;
    dio_heap_insert(heap, &waiter->node, serial, 0);
}

static inline void dio_waiter_leave(struct waiter *waiter)
{
    if (waiter->heap)
        dio_heap_remove(waiter->heap, &waiter->node);
    waiter->heap = NULL;
}

/* Takes one that waits for no more than `serial`, or returns NULL. */
static inline struct waiter *dio_waiter_take(struct dio_heap *heap, uint64_t serial)
{
    if (!heap->least || heap->least->key > serial)
        return NULL;
    struct waiter *waiter = DIO_CONTAINER(heap->least, struct waiter, node);
    dio_waiter_leave(waiter);
    return waiter;
}

/* sequencer_view.c. Holding makes the record if need be, and gives NULL if there is no memory or
 * no key. Letting go takes NULL too. */
struct cached_file *dio_cached_file_find(struct dio_sequencer *sequencer, struct dio_key key);
struct cached_file *dio_cached_file_hold(struct dio_sequencer *sequencer, struct dio_key key);
void dio_cached_file_let_go(struct dio_sequencer *sequencer, struct cached_file *file);
struct cached_name *dio_cached_name_find(struct dio_sequencer *sequencer, struct dio_key key);
struct cached_name *dio_cached_name_hold(struct dio_sequencer *sequencer, struct dio_key key);
void dio_cached_name_let_go(struct dio_sequencer *sequencer, struct cached_name *name);
struct dio_key dio_directory_of(struct dio_key name);
void dio_cached_file_forget_size(struct cached_file *file); /* unless it is still needed */
struct dio_file_view dio_cached_file_view(const struct cached_file *file,
                                          const struct dio_sequencer_node *node);
void dio_view_add(struct change *change);
void dio_view_remove(struct change *change, bool has_landed);

/* sequencer_order.c */
uint64_t dio_order_landed_through(const struct dio_sequencer *sequencer);
int dio_order_add(struct dio_sequencer *sequencer, struct caller *caller);
void dio_order_fail(struct dio_sequencer *sequencer, uint64_t serial, uint16_t error);
void dio_order_start_landing(struct dio_sequencer *sequencer, struct caller *caller,
                             struct dio_cache_message *order);
void dio_order_end_landing(struct dio_sequencer *sequencer, struct caller *caller, uint16_t error);
void dio_order_abandon(struct dio_sequencer *sequencer, struct caller *caller);

/* sequencer_requests.c */
int dio_request_serve(struct dio_sequencer *sequencer, struct caller *caller);
void dio_request_release(struct dio_sequencer *sequencer, struct caller *caller);

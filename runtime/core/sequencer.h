/*
 * Decides when each change of an intercepted job may land, and says what the pending ones make of
 * a file or a name. A job has one sequencer, however many nodes it has.
 *
 * No change returns to the program before the sequencer has numbered it. So whatever one process
 * did before it told another to go on has the lower number, and no clock is needed. The rule is:
 *
 *     A change lands after all that had returned before its call began,
 *     but bulk writes of different callers wait for each other only where they overlap.
 *
 * Every other change is an *ordering point*: it could be what a restart goes by.
 */
#pragma once

#include "core/cache_message.h"

/* A write is bulk from this size on, or from the smaller one if it continues a pending write of at
 * least that size, as the pieces of a buffered stream do. */
#define DIO_BULK_MIN_BYTES (64 * DIO_KIB)
#define DIO_BULK_PIECE_MIN_BYTES (4 * DIO_KIB)

struct dio_sequencer;
struct dio_sequencer_node;

/* The nodes stay busy for `linger_ns` after the last change has landed, since to make them busy
 * again takes a message to each. The first two return NULL if there is no memory. */
struct dio_sequencer *dio_sequencer_create(uint64_t linger_ns);
struct dio_sequencer_node *dio_sequencer_add_node(struct dio_sequencer *sequencer, void *user);
void dio_sequencer_destroy(struct dio_sequencer *sequencer);

/* If it showed the cache as busy, its processes' changes now fail, and so must everyone's. If as
 * idle, they write directly, and so the cache closes. */
void dio_sequencer_node_lost(struct dio_sequencer *sequencer, struct dio_sequencer_node *node);

/* After -EPROTO or -ENOMEM, the node must be given up as lost. */
int dio_sequencer_receive(struct dio_sequencer *sequencer, struct dio_sequencer_node *node,
                          const struct dio_cache_message *message);

/* Returns true with a message for the node that was added with `*user`. */
bool dio_sequencer_next(struct dio_sequencer *sequencer, void **user,
                        struct dio_cache_message *message, uint64_t now_ns);
uint64_t dio_sequencer_deadline_ns(const struct dio_sequencer *sequencer);

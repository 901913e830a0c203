/* The core's messages on their way to the link, in order. Meanwhile a thread reads and checksums
 * the extents' payload, and confirms before each commit that the source has not changed. */
#pragma once

#include "base/queue.h"
#include "base/thread_pool.h"
#include "copy/source.h"
#include "store/digest.h"

#define COPY_BLOCK_BYTES DIO_DIGEST_CHUNK_BYTES

struct packet {
    struct dio_list in_outbox;
    struct dio_message message;
    struct source *source; /* of an extent or a commit */
    uint8_t *payload;      /* of an extent */
    char text[];
};

struct outbox {
    struct dio_thread_pool *reader; /* so that the link never waits for the source's disk */
    struct dio_queue read;
    struct dio_list ready, taken;
    uint8_t *memory;
    uint8_t **free_blocks;
    size_t block_count, free_count;
};

void outbox_open(struct outbox *outbox, size_t block_count, int event);
void outbox_close(struct outbox *outbox);

/* While this holds, it takes no extent. */
bool outbox_is_full(const struct outbox *outbox);
void outbox_post(struct outbox *outbox, const struct dio_message *message, struct source *source);

/* The next to send, or NULL. It has become an abort if its source has failed. */
struct packet *outbox_take(struct outbox *outbox);
void outbox_drop(struct outbox *outbox, struct packet *packet);

/* Drops all, whether taken or not. */
void outbox_clear(struct outbox *outbox);

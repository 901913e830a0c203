/*
 * A *direct* client has no server: its driver sends files straight to a destination, with each
 * extent's payload behind it. Its loans are ranges of files, read whenever they are sent, so
 * nothing limits what is unacknowledged. A commit follows its stream's last extent.
 *
 * Such a stream can outlive its process. A later one asks the destination what is left of it
 * (DIO_FETCH_PARTIAL), and goes on in a new epoch, just as after a broken link.
 */
#pragma once

#include "core/client.h"

/* Every direct client has this id, so that they go on with each other's streams and no others. */
#define DIO_DIRECT_CLIENT_ID 0x636f7079U

#define DIO_RESUMABLE_KEEP_NS (DIO_SECOND_NS * 86400 * 3)

/* While this is set, there are no further extents. */
void dio_client_set_congested(struct dio_client *client, bool congested);

struct dio_direct_start {
    void *owner; /* the driver's; comes back in the stream's outcome */
    bool is_resumable;
    struct dio_metadata metadata;
    struct dio_writer writer; /* zeroed for a plain copy */

    /* The answer to DIO_FETCH_PARTIAL, or NULL. That stream is taken over even if its bytes are of
     * no use, so that its partial files go when this one is committed. */
    const struct dio_fetched *partial;
    uint64_t same_bytes; /* the file begins with so many of its bytes */
};

/* Call right after dio_client_open. Returns the offset from which the driver is to lend. If another
 * client takes the stream over, it fails with -EBUSY. */
uint64_t dio_client_start_direct(struct dio_client *client, struct dio_client_stream *stream,
                                 const struct dio_direct_start *start);

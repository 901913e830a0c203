/* One stream that is sent, synced and aborted: it takes the whole way and leaves no file. Unlike a
 * client, a trial never sends anything again, so it ends at the first fault and can name it. */
#pragma once

#include "check/check.h"
#include "net/channel.h"

struct trial {
    struct dio_channel *channel;
    const uint8_t *payload;
    uint64_t size_bytes;
    uint32_t block_bytes;

    /* For a server, which pulls. A receiver is sent the payload. */
    const struct dio_region *region;
    struct dio_fabric *fabric; /* unless the server is local */
};

/* Fails with a message: with -ENXIO if the server could not read the payload, and with -EROFS if
 * the destination is read-only. */
int trial_run(const struct check *check, const struct trial *trial);

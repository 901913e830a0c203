/* The protocol's limits. docs/reference/limits.md states them for users. */
#pragma once

#include "core/base.h"

#define DIO_FILE_MAX_BYTES ((uint64_t)1 << 46)
#define DIO_BLOCK_MIN_BYTES (4 * DIO_KIB)
#define DIO_BLOCK_MAX_BYTES DIO_GIB
#define DIO_TIMEOUT_MIN_NS (100 * DIO_MILLISECOND_NS)
#define DIO_TIMEOUT_MAX_NS (DIO_SECOND_NS * 86400 * 30)

enum {
    DIO_NAME_MAX_BYTES = 1024,
    DIO_NAME_PART_MAX_BYTES = 255,
    DIO_BUFFERS_MAX = 1 << 20,
    DIO_EPOCH_MAX = 1 << 16,
    DIO_LINK_STREAMS_MAX = 64,

    /* What a receiver takes from one link ahead of its disk. The least holds for any size. */
    DIO_LINK_UNWRITTEN_MAX_BYTES = 64 << 20,
    DIO_LINK_UNWRITTEN_BLOCKS_MIN = 2,
    DIO_LINK_UNWRITTEN_BLOCKS_MAX = 1024,

    /* Per client. They bound its own memory beyond the buffer ... */
    DIO_OPEN_STREAMS_MAX = 256,
    DIO_UNFINISHED_STREAMS_MAX = 16384,
    DIO_SEGMENTS_MAX = 16384,

    /* ... and what it costs the server. Open streams cannot take every place, or closed ones
     * would wait for the application. Past the window a stream may still have one request out, so
     * that a small stream is heard beside a large one. */
    DIO_ANNOUNCED_STREAMS_MAX = 2 * DIO_OPEN_STREAMS_MAX,
    DIO_REQUEST_WINDOW = 256,
    DIO_FETCH_WINDOW = 16,
    DIO_FOLLOWED_SERIES_MAX = 64,

    DIO_HELD_STEPS_MAX = 64, /* by one follower, however small they are */
};

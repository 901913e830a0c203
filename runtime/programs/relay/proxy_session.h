/* One admitted connection through a relay, on a thread of its own so as to hold up no other. */
#pragma once

#include "net/channel.h"
#include "net/route_map.h"

#include <stdatomic.h>

struct relay {
    const struct dio_map *map;
    uint16_t self;
    uint64_t socket_buffer_bytes;
    atomic_uint sessions;
};

/* Takes over the channel. */
void proxy_session_start(struct relay *relay, const struct dio_channel *channel);

/*
 * Following one path of a route map. The sender extends its connection one relay at a time:
 *
 *     admission    sender: RELAY (the next address)    relay: RELAYED    then only bytes
 */
#pragma once

#include "net/route_map.h"

/* How long one step may take: a connection, or an admission. */
#define DIO_HOP_PATIENCE_NS (2 * DIO_SECOND_NS)

struct dio_route_dialer {
    const struct dio_map *map;
    const char *map_path;
    int receiver_port; /* for where the map has none */
    uint64_t buffer_bytes;
    struct dio_path path;
};

/* Returns a socket that leads to the receiver, or fails with a message and the hop to avoid. If a
 * relay itself is at fault, that is any hop to it. */
int dio_route_dialer_follow(const struct dio_route_dialer *route, struct dio_hop *blamed);

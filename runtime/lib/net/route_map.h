/* The route map: sites, subnets, routers and receivers, as an administrator writes them down.
 * docs/reference/routes.md has the format. Functions fail with a negative errno and a message. */
#pragma once

#include "core/route.h"
#include "net/ip.h"

enum {
    DIO_MAP_NAME_BYTES = 64,
    DIO_MAP_MAX_BYTES = 256 * 1024,
};

struct dio_map_name {
    char text[DIO_MAP_NAME_BYTES];
};

struct dio_map {
    struct dio_network network;

    /* By the network's numbers. */
    struct dio_map_name sites[DIO_SUBNETS_MAX + DIO_HOSTS_MAX];
    struct dio_map_name subnets[DIO_SUBNETS_MAX], hosts[DIO_HOSTS_MAX];
    struct dio_ip_range ranges[DIO_SUBNETS_MAX];
    struct dio_ip_port places[DIO_HOSTS_MAX][DIO_HOST_SUBNETS_MAX]; /* a receiver's port may be 0 */
    uint16_t site_count;
};

/* A failure's message starts with the line, or with the file and then the line. */
int dio_map_parse(const char *text, size_t size, struct dio_map *map);
int dio_map_read(const char *path, struct dio_map *map);

/* These give the number that goes with a name, in whichever case it is written. */
int dio_map_subnet(const struct dio_map *map, const char *name);
int dio_map_host(const struct dio_map *map, const char *name, bool is_router);

/* The first receiver that listens at `place`, or -1. */
int dio_map_receiver_at(const struct dio_map *map, struct dio_ip_port place);

/* Where a hop arrives. */
struct dio_ip_port dio_map_place(const struct dio_map *map, struct dio_hop hop);

/* Puts a sender on the named subnet or, if that is NULL, on those whose ranges hold an address of
 * this host's. */
int dio_map_locate(const struct dio_map *map, const char *subnet, struct dio_host *sender);

/* Like "compute > r4 > campus > r2 > private > archive". */
struct dio_path_text {
    char text[1024];
};
struct dio_path_text dio_map_describe(const struct dio_map *map, const struct dio_path *path);

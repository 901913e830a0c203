/*
 * The choice of a route across sites, after the CCI routing paper (2013): the least-cost path over
 * subnets that relays join, which never transits a third site.
 */
#pragma once

#include "core/base.h"

enum {
    DIO_SUBNETS_MAX = 256,
    DIO_HOSTS_MAX = 256,
    DIO_HOST_SUBNETS_MAX = 8,

    DIO_NO_SITE = UINT16_MAX, /* of a WAN */
    DIO_ANY = UINT16_MAX,     /* host or subnet */
    DIO_SENDER = DIO_HOSTS_MAX,
};

enum dio_metric {
    DIO_METRIC_BANDWIDTH,
    DIO_METRIC_LATENCY, /* in nanoseconds */
    DIO_METRIC_HOPS,    /* the subnets crossed */
};

struct dio_subnet {
    uint16_t site;
    uint64_t bytes_per_s, latency_ns;
    bool bypasses_os;
};

/* A router, a receiver or the sender. Only a router passes traffic on. */
struct dio_host {
    uint16_t site;
    bool is_router;
    uint16_t subnets[DIO_HOST_SUBNETS_MAX];
    uint32_t subnet_count;
};

struct dio_network {
    struct dio_subnet subnets[DIO_SUBNETS_MAX];
    struct dio_host hosts[DIO_HOSTS_MAX];
    uint16_t subnet_count, host_count;
};

struct dio_hop {
    uint16_t from, subnet, to;
};

struct dio_path {
    uint64_t cost;
    size_t hop_count;
    struct dio_hop hops[DIO_HOSTS_MAX];
};

struct dio_trip {
    struct dio_host sender;
    uint16_t receiver;
    enum dio_metric metric;
    const struct dio_hop *closed; /* not to be taken; `from` and `subnet` may be DIO_ANY */
    size_t closed_count;
};

bool dio_host_is_on(const struct dio_host *host, uint16_t subnet);
uint64_t dio_subnet_cost(const struct dio_subnet *subnet, enum dio_metric metric);

/* Returns false if there is no way. At equal cost the fewest hops win, then the map's order. */
bool dio_path_find(const struct dio_network *network, const struct dio_trip *trip,
                   struct dio_path *path);

/* The best path that differs from `best`. The trip must have no closed hops. */
bool dio_path_find_next(const struct dio_network *network, const struct dio_trip *trip,
                        const struct dio_path *best, struct dio_path *next);

struct dio_failed_hops {
    struct dio_hop each[DIO_HOSTS_MAX];
    size_t count;
    uint64_t failed_ns; /* the last */
};

void dio_failed_hops_add(struct dio_failed_hops *hops, struct dio_hop hop, uint64_t now_ns);

/* The best path without a hop that has `failed` this search. Those that are `recent` failures of
 * others only put a path last: they are forgotten after a while, or when no other is left. */
bool dio_path_choose(const struct dio_network *network, struct dio_trip trip,
                     const struct dio_failed_hops *failed, struct dio_failed_hops *recent,
                     uint64_t now_ns, struct dio_path *path);

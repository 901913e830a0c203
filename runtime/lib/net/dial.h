/* Reaching a receiver, directly or by the cheapest route of a map that works. */
#pragma once

#include "base/options.h"
#include "core/base.h"

extern const char *const dio_metric_names[];

/* Zeroed, it dials directly. */
struct dio_routing {
    const char *map_path, *from;
    uint64_t metric;
    struct dio_dialer *dialer; /* lasts as long as the process */
};

// clang-format off
#define DIO_ROUTING_OPTIONS(r)                                                                     \
    {"routes", "MAP", "the route map: sites, subnets and relays", .text = &(r)->map_path},         \
    {"metric", "NAME", "choose the route by bandwidth, latency or hops (bandwidth)",               \
     .number = &(r)->metric, .choices = dio_metric_names},                                         \
    {"from", "SUBNET", "where the sender is in the map (found by its addresses)",                  \
     .text = &(r)->from}
// clang-format on

/* Call it once, after parsing. Exits with 2 if the map is bad or has no place for this host. */
void dio_routing_load(struct dio_routing *routing);

/* Returns a socket that leads to the receiver at `address`, or fails with a message that names what
 * was wrong with each route. It begins no further route after the deadline, but remembers for the
 * next call which hops have failed. Any thread may call it. */
int dio_dial(const struct dio_routing *routing, const char *address, uint64_t buffer_bytes,
             uint64_t deadline_ns, bool *relayed);

/* Whether a failure to reach a receiver or to be admitted is one that waiting does not cure: a
 * wrong secret, a refusal, another wire version, or a map without a route. */
bool dio_dial_is_hopeless(int error);

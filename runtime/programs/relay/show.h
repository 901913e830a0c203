/* dartio-relay --route: prints the route that a sender would take, and the next best. */
#pragma once

#include "net/dial.h"
#include "net/route_map.h"

/* `receiver` may be NULL if the map has only one. Returns the exit status. */
int show_route(const struct dio_map *map, const struct dio_routing *routing, const char *receiver,
               bool json);

/* Questions to a route map. route_map_parse.c reads one. */
#include "net/route_map.h"

#include "base/error.h"

#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <string.h>

int dio_map_subnet(const struct dio_map *map, const char *name)
{
    for (int i = 0; i < map->network.subnet_count; i++) {
        if (strcasecmp(map->subnets[i].text, name) == 0)
            return i;
    }
    return dio_fail(-ENOENT, "the map has no subnet or wan named '%.100s'", name);
}

int dio_map_host(const struct dio_map *map, const char *name, bool is_router)
{
    for (int i = 0; i < map->network.host_count; i++) {
        if (map->network.hosts[i].is_router == is_router &&
            strcasecmp(map->hosts[i].text, name) == 0)
            return i;
    }
    return dio_fail(-ENOENT, "the map has no %s named '%.100s'", is_router ? "router" : "receiver",
                    name);
}

int dio_map_receiver_at(const struct dio_map *map, struct dio_ip_port place)
{
    for (int i = 0; i < map->network.host_count; i++) {
        const struct dio_host *host = &map->network.hosts[i];
        for (uint32_t k = 0; k < host->subnet_count && !host->is_router; k++) {
            if (dio_ip_matches(map->places[i][k], place))
                return i;
        }
    }
    return -1;
}

struct dio_ip_port dio_map_place(const struct dio_map *map, struct dio_hop hop)
{
    uint32_t k = 0;
    while (map->network.hosts[hop.to].subnets[k] != hop.subnet)
        k++;
    return map->places[hop.to][k];
}

static int join_subnet(const struct dio_map *map, uint16_t subnet, struct dio_host *sender)
{
    uint16_t site = map->network.subnets[subnet].site;
    if (site == DIO_NO_SITE)
        return dio_fail(-EINVAL, "%s is a wan, and a sender is on a site's subnet",
                        map->subnets[subnet].text);
    if (sender->subnet_count > 0 && site != sender->site)
        return dio_fail(
            -EINVAL,
            "this host has addresses in both %s and %s; say where it is with --from SUBNET",
            map->sites[sender->site].text, map->sites[site].text);
    sender->site = site;
    if (sender->subnet_count < DIO_HOST_SUBNETS_MAX)
        sender->subnets[sender->subnet_count++] = subnet;
    return 0;
}

static bool has_address_in(const struct ifaddrs *interfaces, const struct dio_ip_range *range)
{
    for (struct in6_addr ip; interfaces; interfaces = interfaces->ifa_next) {
        if (dio_ip_of_socket_address(interfaces->ifa_addr, &ip) && dio_ip_is_in(ip, range))
            return true;
    }
    return false;
}

int dio_map_locate(const struct dio_map *map, const char *name, struct dio_host *sender)
{
    *sender = (struct dio_host){0};
    if (name) {
        int subnet = dio_map_subnet(map, name);
        return subnet < 0 ? subnet : join_subnet(map, (uint16_t)subnet, sender);
    }
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return dio_fail_errno("cannot list this host's addresses");
    int error = 0;
    for (uint16_t subnet = 0; subnet < map->network.subnet_count && !error; subnet++) {
        if (has_address_in(interfaces, &map->ranges[subnet]))
            error = join_subnet(map, subnet, sender);
    }
    freeifaddrs(interfaces);
    if (!error && sender->subnet_count == 0)
        return dio_fail(
            -ENOENT,
            "no subnet's range holds an address of this host; say where it is with --from SUBNET");
    return error;
}

struct dio_path_text dio_map_describe(const struct dio_map *map, const struct dio_path *path)
{
    struct dio_path_text result = {""};
    for (size_t i = 0; i < path->hop_count; i++) {
        size_t used = strlen(result.text);
        snprintf(result.text + used, sizeof result.text - used, "%s%s > %s", i > 0 ? " > " : "",
                 map->subnets[path->hops[i].subnet].text, map->hosts[path->hops[i].to].text);
    }
    return result;
}

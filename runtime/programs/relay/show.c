#include "relay/show.h"

#include "base/daemon.h"
#include "base/error.h"
#include "base/json.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

static int choose_receiver(const struct dio_map *map, const char *name)
{
    if (name)
        return dio_map_host(map, name, false);
    int only = -1, count = 0;
    for (int host = 0; host < map->network.host_count; host++) {
        if (!map->network.hosts[host].is_router) {
            only = host;
            count++;
        }
    }
    return count == 1 ? only
                      : dio_fail(-EINVAL, "the map has %d receivers; name one with --to", count);
}

static void print_cost(uint64_t cost, enum dio_metric metric)
{
    if (metric == DIO_METRIC_LATENCY)
        fputs(dio_format_quantity(cost, DIO_QUANTITY_NANOSECONDS).text, stdout);
    else
        printf("%" PRIu64, cost);
}

static void print_line(const struct dio_map *map, const char *title, const struct dio_path *path,
                       enum dio_metric metric)
{
    printf("%s %s, cost ", title, dio_map_describe(map, path).text);
    print_cost(path->cost, metric);
    for (size_t i = 0; i < path->hop_count; i++) {
        fputs(i == 0 ? " = " : " + ", stdout);
        print_cost(dio_subnet_cost(&map->network.subnets[path->hops[i].subnet], metric), metric);
    }
    putchar('\n');
}

static void add_route(struct dio_json *json, const struct dio_map *map, const struct dio_path *path)
{
    dio_json_begin_object(json, NULL);
    dio_json_integer(json, "cost", path->cost);
    dio_json_begin_array(json, "relays");
    for (size_t i = 1; i < path->hop_count; i++)
        dio_json_text(json, NULL, map->hosts[path->hops[i].from].text);
    dio_json_end(json);
    dio_json_begin_array(json, "subnets");
    for (size_t i = 0; i < path->hop_count; i++) {
        const struct dio_subnet *subnet = &map->network.subnets[path->hops[i].subnet];
        dio_json_begin_object(json, NULL);
        dio_json_text(json, "name", map->subnets[path->hops[i].subnet].text);
        dio_json_integer(json, "rate_bytes_per_s", subnet->bytes_per_s);
        dio_json_integer(json, "latency_ns", subnet->latency_ns);
        dio_json_bool(json, "wan", subnet->site == DIO_NO_SITE);
        dio_json_end(json);
    }
    dio_json_end(json);
    dio_json_end(json);
}

static void print_json(const struct dio_map *map, const struct dio_path *paths, size_t count,
                       enum dio_metric metric)
{
    struct dio_json json = dio_json_start(stdout, 0);
    dio_json_text(&json, "metric", dio_metric_names[metric]);
    dio_json_begin_array(&json, "routes");
    for (size_t i = 0; i < count; i++)
        add_route(&json, map, &paths[i]);
    dio_json_finish(&json);
}

int show_route(const struct dio_map *map, const struct dio_routing *routing, const char *receiver,
               bool json)
{
    struct dio_trip trip = {.metric = (enum dio_metric)routing->metric};
    int host = choose_receiver(map, receiver);
    if (host < 0 || dio_map_locate(map, routing->from, &trip.sender) != 0)
        dio_die(2);
    trip.receiver = (uint16_t)host;
    struct dio_path paths[2];
    if (!dio_path_find(&map->network, &trip, &paths[0])) {
        dio_log("no route leads from %s to %s; the routers of a third site do not count",
                map->subnets[trip.sender.subnets[0]].text, map->hosts[host].text);
        return 1;
    }
    size_t count = dio_path_find_next(&map->network, &trip, &paths[0], &paths[1]) ? 2 : 1;
    if (json)
        print_json(map, paths, count, trip.metric);
    for (size_t i = 0; i < count && !json; i++)
        print_line(map, i == 0 ? "Route:    " : "Next best:", &paths[i], trip.metric);
    return 0;
}

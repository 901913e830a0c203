#include "core/route.h"

#include <string.h>

/* After so long without a failure, a new link tries the best route again. */
#define FAILURE_MEMORY_NS (30 * DIO_SECOND_NS)

/* The bandwidth metric is how many times a subnet's rate goes into 1 Tb/s. */
#define REFERENCE_BYTES_PER_S ((uint64_t)125000000000)

uint64_t dio_subnet_cost(const struct dio_subnet *subnet, enum dio_metric metric)
{
    if (metric == DIO_METRIC_HOPS)
        return 1;
    if (metric == DIO_METRIC_LATENCY)
        return subnet->latency_ns;
    uint64_t cost = dio_max(1, REFERENCE_BYTES_PER_S / subnet->bytes_per_s);
    return subnet->bypasses_os ? cost : 2 * cost;
}

/* The best way to a host that Dijkstra's algorithm knows so far. */
struct label {
    uint64_t cost;
    size_t hop_count;
    struct dio_hop last_hop;
    bool reached, settled;
};

struct search {
    const struct dio_network *network;
    const struct dio_trip *trip;
    struct label labels[DIO_HOSTS_MAX + 1];
};

static bool is_better(const struct label *a, const struct label *b)
{
    return a->cost != b->cost ? a->cost < b->cost : a->hop_count < b->hop_count;
}

bool dio_host_is_on(const struct dio_host *host, uint16_t subnet)
{
    for (uint32_t i = 0; i < host->subnet_count; i++) {
        if (host->subnets[i] == subnet)
            return true;
    }
    return false;
}

static bool is_closed(const struct dio_trip *trip, struct dio_hop hop)
{
    for (size_t i = 0; i < trip->closed_count; i++) {
        struct dio_hop closed = trip->closed[i];
        if (closed.to == hop.to && (closed.from == DIO_ANY || closed.from == hop.from) &&
            (closed.subnet == DIO_ANY || closed.subnet == hop.subnet))
            return true;
    }
    return false;
}

/* A site's subnets have only its own hosts on them, so keeping to the two ends' routers keeps out
 * of every other site. */
static bool may_take(const struct search *search, struct dio_hop hop)
{
    const struct dio_trip *trip = search->trip;
    const struct dio_host *hosts = search->network->hosts, *next = &hosts[hop.to];
    bool of_either_end =
        next->site == trip->sender.site || next->site == hosts[trip->receiver].site;
    return (hop.to == trip->receiver || (next->is_router && of_either_end)) &&
           dio_host_is_on(next, hop.subnet) && !is_closed(trip, hop);
}

static void reach_out(struct search *search, uint16_t from)
{
    const struct dio_network *network = search->network;
    const struct dio_host *host =
        from == DIO_SENDER ? &search->trip->sender : &network->hosts[from];
    const struct label *here = &search->labels[from];
    for (uint32_t i = 0; i < host->subnet_count; i++) {
        uint16_t subnet = host->subnets[i];
        uint64_t cost =
            here->cost + dio_subnet_cost(&network->subnets[subnet], search->trip->metric);
        for (uint16_t to = 0; to < network->host_count; to++) {
            struct label offer = {cost, here->hop_count + 1, {from, subnet, to}, .reached = true};
            struct label *known = &search->labels[to];
            if ((!known->reached || is_better(&offer, known)) && may_take(search, offer.last_hop))
                *known = offer;
        }
    }
}

static uint16_t nearest_unsettled(const struct search *search)
{
    uint16_t nearest = DIO_ANY;
    for (uint16_t host = 0; host < search->network->host_count; host++) {
        const struct label *label = &search->labels[host];
        if (label->reached && !label->settled &&
            (nearest == DIO_ANY || is_better(label, &search->labels[nearest])))
            nearest = host;
    }
    return nearest;
}

bool dio_path_find(const struct dio_network *network, const struct dio_trip *trip,
                   struct dio_path *path)
{
    struct search search = {network, trip};
    uint16_t host = DIO_SENDER;
    for (; host != trip->receiver && host != DIO_ANY; host = nearest_unsettled(&search)) {
        search.labels[host].settled = true;
        reach_out(&search, host);
    }
    if (host == DIO_ANY)
        return false;
    path->cost = search.labels[host].cost;
    path->hop_count = search.labels[host].hop_count;
    for (size_t i = path->hop_count; i-- > 0; host = path->hops[i].from)
        path->hops[i] = search.labels[host].last_hop;
    return true;
}

/* Any other path lacks at least one of the best one's hops. */
bool dio_path_find_next(const struct dio_network *network, const struct dio_trip *trip,
                        const struct dio_path *best, struct dio_path *next)
{
    bool found = false;
    struct dio_trip detour = *trip;
    detour.closed_count = 1;
    for (size_t i = 0; i < best->hop_count; i++) {
        struct dio_path path;
        detour.closed = &best->hops[i];
        if (dio_path_find(network, &detour, &path) && (!found || path.cost < next->cost)) {
            *next = path;
            found = true;
        }
    }
    return found;
}

void dio_failed_hops_add(struct dio_failed_hops *hops, struct dio_hop hop, uint64_t now_ns)
{
    hops->failed_ns = now_ns;
    for (size_t i = 0; i < hops->count; i++) {
        if (memcmp(&hops->each[i], &hop, sizeof hop) == 0)
            return;
    }
    if (hops->count < DIO_COUNT(hops->each))
        hops->each[hops->count++] = hop;
}

bool dio_path_choose(const struct dio_network *network, struct dio_trip trip,
                     const struct dio_failed_hops *failed, struct dio_failed_hops *recent,
                     uint64_t now_ns, struct dio_path *path)
{
    struct dio_failed_hops closed = *failed;
    for (size_t i = 0; i < recent->count; i++)
        dio_failed_hops_add(&closed, recent->each[i], now_ns);
    trip.closed = closed.each;
    trip.closed_count = closed.count;
    if (now_ns - recent->failed_ns < FAILURE_MEMORY_NS && dio_path_find(network, &trip, path))
        return true;
    recent->count = 0;
    trip.closed_count = failed->count;
    return dio_path_find(network, &trip, path);
}

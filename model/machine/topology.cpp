#include "machine/topology.hpp"

#include <algorithm>

namespace dartio
{
namespace
{

constexpr double hops_max = 1e9; // of all clients' paths together

enum Kind : uint64_t {
    out_of_node,
    into_node,
    local,
    global,
    local_down,
    global_down,
    kinds
};

// `from` and `to` are whatever tells the links of one kind apart. Each is below 2^28.
Hop hop(Kind kind, uint64_t from, uint64_t to, double bytes_per_s)
{
    return {(to << 28U | from) * kinds + kind, bytes_per_s};
}

} // namespace

Ends ends_of(const Path &path)
{
    if (path.empty())
        return {};
    return {static_cast<uint32_t>(path.front().link / kinds),
            static_cast<uint32_t>(path.back().link / kinds)};
}

Topology::Topology(const Scenario &scenario) : scenario_(scenario), platform_(scenario.platform)
{
    bool packed = scenario.staging.placement == Scenario::Placement::packed;
    for (uint32_t server = 0; server < scenario.staging_nodes(); server++) {
        uint32_t middle_rank = scenario.first_rank_of(server) + scenario.clients_of(server) / 2;
        nodes_before_server_.push_back(packed ? scenario.compute_nodes()
                                              : scenario.node_of(middle_rank));
    }
    if (scenario.staging_nodes() && mean_hops_to_server() * scenario.clients > hops_max)
        throw InputError("the clients' paths to their servers come to more than a billion hops; "
                         "give platform.shape shorter sides, or spread the servers");
}

uint64_t Topology::place_of_rank(uint32_t rank) const
{
    uint32_t node = scenario_.node_of(rank);
    auto later = std::upper_bound(nodes_before_server_.begin(), nodes_before_server_.end(), node);
    return node + static_cast<uint64_t>(later - nodes_before_server_.begin());
}

uint64_t Topology::place_of_server(uint32_t server) const
{
    return scenario_.is_local() ? server : uint64_t{nodes_before_server_[server]} + server;
}

Path Topology::path_to_server(uint32_t rank) const
{
    return path(place_of_rank(rank), place_of_server(scenario_.server_of(rank)));
}

Path Topology::path_from_server(uint32_t rank) const
{
    return path(place_of_server(scenario_.server_of(rank)), place_of_rank(rank));
}

Path Topology::path_between(uint32_t rank, uint32_t other_rank) const
{
    return path(place_of_rank(rank), place_of_rank(other_rank));
}

double Topology::mean_hops_to_server() const
{
    constexpr uint64_t samples = 64;
    size_t hops = 0;
    for (uint64_t sample = 0; sample < samples; sample++)
        hops +=
            path_to_server(static_cast<uint32_t>(dio_mix(0, sample) % scenario_.clients)).size();
    return static_cast<double>(hops) / samples;
}

Path Topology::path(uint64_t from, uint64_t to) const
{
    if (from == to)
        return {};
    Path path{hop(out_of_node, from, 0, platform_.node_bytes_per_s)};
    switch (platform_.topology) {
    case Scenario::Topology::star:
        break;
    case Scenario::Topology::torus:
        cross_torus(from, to, path);
        break;
    case Scenario::Topology::dragonfly:
        cross_dragonfly(from, to, path);
        break;
    case Scenario::Topology::fat_tree:
        cross_fat_tree(from, to, path);
        break;
    }
    path.push_back(hop(into_node, to, 0, platform_.node_bytes_per_s));
    return path;
}

// Dimension order, each the shorter way round. A tie goes as in SimGrid: upwards, except to place
// 0. The first dimension is the one along which places count.
void Topology::cross_torus(uint64_t from, uint64_t to, Path &path) const
{
    double bytes_per_s = platform_.link_bytes_per_s.value_or(platform_.node_bytes_per_s);
    uint64_t stride = 1;
    for (uint64_t side : platform_.shape) {
        uint64_t at = from / stride % side, goal = to / stride % side;
        uint64_t hops_up = (goal + side - at) % side;
        bool upwards = 2 * hops_up < side || (2 * hops_up == side && goal > 0);
        while (at != goal) {
            uint64_t next = (upwards ? at + 1 : at + side - 1) % side;
            uint64_t neighbour = from - at * stride + next * stride;
            path.push_back(hop(local, from, neighbour, bytes_per_s));
            from = neighbour;
            at = next;
        }
        stride *= side;
    }
}

// Minimal: to the switch that has the link to the other group, across, and on to the last switch.
// A group's link to group g is on its switch g modulo the number of switches.
void Topology::cross_dragonfly(uint64_t from, uint64_t to, Path &path) const
{
    uint64_t switches = platform_.shape[1], nodes = platform_.shape[2];
    auto within_group = [&](uint64_t from_switch, uint64_t to_switch) {
        if (from_switch != to_switch)
            path.push_back(hop(local, from_switch, to_switch,
                               platform_.link_bytes_per_s.value_or(platform_.node_bytes_per_s)));
    };
    uint64_t at = from / nodes, goal = to / nodes;
    uint64_t group = at / switches, goal_group = goal / switches;
    if (group != goal_group) {
        within_group(at, group * switches + goal_group % switches);
        path.push_back(hop(global, group, goal_group,
                           platform_.global_bytes_per_s.value_or(platform_.node_bytes_per_s)));
        at = goal_group * switches + group % switches;
    }
    within_group(at, goal);
}

// Up as far as needed, then down. Parallel links count as one, as if evenly loaded.
void Topology::cross_fat_tree(uint64_t from, uint64_t to, Path &path) const
{
    uint64_t leaves = platform_.shape[1], nodes = platform_.shape[2];
    uint64_t leaf = from / nodes, goal_leaf = to / nodes;
    uint64_t pod = leaf / leaves, goal_pod = goal_leaf / leaves;
    bool leaves_limit = leaf != goal_leaf && platform_.link_bytes_per_s;
    if (leaves_limit)
        path.push_back(hop(local, leaf, 0, *platform_.link_bytes_per_s));
    if (pod != goal_pod && platform_.global_bytes_per_s) {
        path.push_back(hop(global, pod, 0, *platform_.global_bytes_per_s));
        path.push_back(hop(global_down, goal_pod, 0, *platform_.global_bytes_per_s));
    }
    if (leaves_limit)
        path.push_back(hop(local_down, goal_leaf, 0, *platform_.link_bytes_per_s));
}

} // namespace dartio

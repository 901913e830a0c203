#include "machine/traffic.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace dartio
{
namespace
{

struct Users {
    uint32_t clients = 0, groups = 0, last_group = UINT32_MAX;
};

} // namespace

Traffic survey_traffic(const Scenario &scenario, const Topology &topology, PathOfRank path_of)
{
    const Scenario::Platform &platform = scenario.platform;
    Traffic traffic{
        std::min(scenario.outflow_bytes_per_s() / scenario.clients_of(0), // the largest group
                 platform.destination_bytes_per_s.value_or(INFINITY) / scenario.clients),
        platform.node_bytes_per_s, false};

    if (platform.simgrid_file && scenario.staging_nodes() > 0) { // any link may be shared, or slow
        traffic.group_bytes_per_s = 0;
        traffic.groups_compete_for_links = true;
        return traffic;
    }

    std::unordered_map<uint64_t, Users> links;
    for (uint32_t rank = 0, end = 0; rank < scenario.clients; rank = end) {
        // The clients that one node has in one group share a path.
        uint32_t group = scenario.server_of(rank);
        end = std::min((scenario.node_of(rank) + 1) * scenario.clients_per_node,
                       scenario.first_rank_of(group + 1));
        for (const Hop &hop : (topology.*path_of)(rank)) {
            Users &users = links[hop.link];
            users.clients += end - rank;
            users.groups += users.last_group != group;
            users.last_group = group;

            double share_bytes_per_s = hop.bytes_per_s / users.groups;
            traffic.client_bytes_per_s =
                std::min(traffic.client_bytes_per_s, hop.bytes_per_s / users.clients);
            traffic.group_bytes_per_s = std::min(traffic.group_bytes_per_s, share_bytes_per_s);
            // A group asks for no more than its server's own link carries.
            if (users.groups > 1 && share_bytes_per_s < platform.node_bytes_per_s)
                traffic.groups_compete_for_links = true;
        }
    }
    return traffic;
}

} // namespace dartio

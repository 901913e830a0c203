#pragma once

#include "machine/topology.hpp"

namespace dartio
{

// What follows from laying every client's path to the destination over the machine. A group is a
// server with its clients.
struct Traffic {
    // The most that all clients can each keep up.
    double client_bytes_per_s;

    // The least that the interconnect leaves a group when all groups pull, up to a node's
    // bandwidth.
    double group_bytes_per_s;

    // Whether several groups together can ask more of some link than it has.
    bool groups_compete_for_links;
};

using PathOfRank = Path (Topology::*)(uint32_t rank) const;

Traffic survey_traffic(const Scenario &scenario, const Topology &topology,
                       PathOfRank path_of = &Topology::path_to_server);

} // namespace dartio

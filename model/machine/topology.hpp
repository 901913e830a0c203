#pragma once

#include "machine/scenario.hpp"

namespace dartio
{

// One direction of one link. Links are computed from the shape, and never stored.
struct Hop {
    uint64_t link;
    double bytes_per_s;
};

using Path = std::vector<Hop>;

// The nodes that a path joins, by their places in the machine.
struct Ends {
    uint32_t from, to;
};

Ends ends_of(const Path &path);

// Where clients and servers sit in the machine, and the ways between them. A path starts and ends
// with a node's own link. It is empty within a node, and leaves out links without a limit.
class Topology
{
public:
    explicit Topology(const Scenario &scenario);

    Path path_to_server(uint32_t rank) const;
    Path path_from_server(uint32_t rank) const;
    Path path_between(uint32_t rank, uint32_t other_rank) const;

    // From a sample of the ranks.
    double mean_hops_to_server() const;

private:
    // A place is a node's index in the shape.
    uint64_t place_of_rank(uint32_t rank) const;
    uint64_t place_of_server(uint32_t server) const;

    Path path(uint64_t from, uint64_t to) const;
    void cross_torus(uint64_t from, uint64_t to, Path &path) const;
    void cross_dragonfly(uint64_t from, uint64_t to, Path &path) const;
    void cross_fat_tree(uint64_t from, uint64_t to, Path &path) const;

    const Scenario &scenario_;
    const Scenario::Platform &platform_;
    std::vector<uint32_t> nodes_before_server_; // compute nodes, for each staging node
};

} // namespace dartio

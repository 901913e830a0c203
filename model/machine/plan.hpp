#pragma once

#include "machine/traffic.hpp"

namespace dartio
{

// A server with its clients, simulated on behalf of `copies` groups like it, itself included.
struct Group {
    uint32_t server, copies;
};

// Groups that are simulated on one clock, because they can affect each other.
using Partition = std::vector<Group>;

struct Plan {
    std::string fidelity; // "full", or the shortcuts with a "+" between them
    std::vector<Partition> partitions;
    std::vector<uint32_t> representatives; // for each server, the one whose results it takes
    uint32_t merged_blocks = 1;
};

// Takes no shortcut but folding.
Plan make_exact_plan(const Scenario &scenario, const Traffic &traffic);

// If that is over the budget, samples the groups and then merges blocks, where it safely can.
Plan make_plan(const Scenario &scenario, const Traffic &traffic);

// Every group, on one clock.
Partition whole_machine(const Scenario &scenario);

uint64_t count_clients(const Scenario &scenario, const Partition &partition);
uint64_t count_clients(const Scenario &scenario, const Plan &plan);

} // namespace dartio

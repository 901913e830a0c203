#pragma once

#include "machine/traffic.hpp"

namespace dartio
{

// A server with its clients, played on behalf of `copies` groups like it, itself included.
struct Group {
    uint32_t server, copies;
};

// Groups that are played on one clock, because they can affect each other.
using Part = std::vector<Group>;

struct Plan {
    const char *fidelity;
    std::vector<Part> parts;
    std::vector<uint32_t> stand_ins; // for each server, the one whose results it takes
};

Plan make_plan(const Scenario &scenario, const Traffic &traffic);

// Every group, on one clock.
Part whole_machine(const Scenario &scenario);

uint64_t count_clients(const Scenario &scenario, const Part &part);
uint64_t count_clients(const Scenario &scenario, const Plan &plan);

} // namespace dartio

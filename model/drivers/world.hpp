#pragma once

#include "drivers/activity.hpp"
#include "drivers/backlog.hpp"
#include "drivers/derived_outputs.hpp"
#include "drivers/progress.hpp"
#include "network/collectives.hpp"
#include "network/uplinks.hpp"

namespace dartio
{

// What lasts from one partition of a run to the next.
struct Context {
    const Scenario &scenario;
    const Topology &topology;
    Solver &solver;
    Progress &progress;
    Backlog &backlog;
    DerivedOutputs &derived;
    Activity *activity = nullptr; // only the run itself records it, and not its baseline
};

// What the clients and servers of one partition share: the clock, and whatever costs them time.
struct World : Context {
    World(const Context &context, uint64_t simulated_ranks)
        : Context(context), network(events, solver), uplinks(scenario, events),
          exchange(scenario, topology, network), barrier(events, simulated_ranks)
    {
    }

    Events events;
    Network network;
    Uplinks uplinks;
    Exchange exchange;
    Barrier barrier;
    uint64_t clients_finished = 0;
};

} // namespace dartio

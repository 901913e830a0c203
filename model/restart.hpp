// The restart with which a run may begin. No rank takes a step before all have their state back, so
// the restart shares nothing with the steps, and is simulated as a run of its own.
#pragma once

#include "drivers/world.hpp"
#include "machine/plan.hpp"

namespace dartio
{

struct Restart {
    struct Totals {
        uint64_t restart_ns, bytes_read;
    };

    // `steps` is the plan for the rest of the run.
    Restart(const Scenario &whole, const Topology &topology, const Plan &steps);

    // By rank. Throws unless every client gets every byte.
    std::vector<Totals> run(const Context &context) const;

    Scenario
        scenario; // without what only the steps have, and with the destination's rate for reads
    Plan plan;
};

} // namespace dartio

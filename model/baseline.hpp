#pragma once

#include "drivers/world.hpp"
#include "machine/plan.hpp"

namespace dartio
{

// The same run without any output.
struct Baseline {
    uint64_t makespan_ns;
    double communicate_s; // the clients' mean
};

// Of the ranks that `plan` simulates, so that what a sample misses is not taken for a gain.
// With messages between ranks, this simulates every client once more.
Baseline find_baseline(const Context &context, const Plan &plan);

} // namespace dartio

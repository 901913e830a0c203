#pragma once

#include "drivers/world.hpp"

namespace dartio
{

// The same run without any output.
struct Baseline {
    uint64_t makespan_ns;
    double communicate_s; // the clients' mean
};

// With a ring, this simulates every client once more.
Baseline find_baseline(const Context &context);

} // namespace dartio

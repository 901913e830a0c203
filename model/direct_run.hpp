// A run with `placement: none`. A group is an uplink with the ranks that write through it.
#pragma once

#include "restart.hpp"
#include "steps.hpp"

namespace dartio
{

// It has one partition.
Plan plan_direct_run(const Scenario &scenario);

// Throws unless every client finishes and every byte arrives.
Records write_directly(const Context &context, const Plan &plan);

// By rank.
std::vector<Restart::Totals> read_directly(const Context &context, const Plan &plan);

} // namespace dartio

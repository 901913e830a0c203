// Sampled groups: a few groups are simulated, each with its own jitter, on behalf of all.
#pragma once

#include "machine/scenario.hpp"

namespace dartio
{

// For each server, the one in the sample whose results it takes, which has as many clients.
std::vector<uint32_t> sample_groups(const Scenario &scenario);

} // namespace dartio

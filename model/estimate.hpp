#pragma once

#include "machine/scenario.hpp"

namespace dartio
{

// What simulate() would take, as one line of JSON: its fidelity, processor time and memory.
std::string estimate(const Scenario &scenario);

} // namespace dartio

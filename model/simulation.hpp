// The two things that dartio-model does with a scenario.
#pragma once

#include "machine/scenario.hpp"

namespace dartio
{

// Simulates the scenario and writes its tables into `directory`. Throws, and writes none, unless
// every client finishes and every byte arrives. SimGrid allows one call in a process.
void simulate(const Scenario &scenario, const std::filesystem::path &directory, bool show_progress);

// What simulate() would take, as one line of JSON: its fidelity, processor time and memory.
std::string estimate(const Scenario &scenario);

} // namespace dartio

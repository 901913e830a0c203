#pragma once

#include "machine/scenario.hpp"

namespace dartio
{

// Plays the scenario and writes its tables into `directory`. Throws, and writes none, unless every
// client finishes and every byte arrives. SimGrid allows one call in a process.
void simulate(const Scenario &scenario, const std::filesystem::path &directory, bool show_progress);

} // namespace dartio

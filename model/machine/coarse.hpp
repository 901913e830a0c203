// Coarse blocks: one simulated block stands for several of the scenario's, and pays for them all.
#pragma once

#include "machine/scenario.hpp"

namespace dartio
{

// The most blocks that can be simulated as one. It is 1 where their size matters.
uint32_t most_merged_blocks(const Scenario &scenario);

Scenario merge_blocks(const Scenario &scenario, uint32_t merged_blocks);

// What a server of `coarse` reports, in the blocks and buffers of `scenario`.
dio_server_stats unmerge(dio_server_stats stats, const Scenario &coarse, const Scenario &scenario);

} // namespace dartio

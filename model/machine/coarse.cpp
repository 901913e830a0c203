#include "machine/coarse.hpp"

#include <algorithm>
#include <cmath>

namespace dartio
{
namespace
{

constexpr double share_of_burst = 0.01; // by which merging may delay a burst, or enlarge the pool
// Buffer space comes free in blocks, so a wait for it is off by about one block of each file.
constexpr double blocks_per_file_min = 100, blocks_per_client_buffer_min = 4,
                 blocks_per_window_min = 4;

double largest_output_bytes(const Scenario &scenario)
{
    uint64_t size_bytes = 0;
    for (const Scenario::Output &output : scenario.workload.outputs) {
        if (scenario.files_per_client(output) > 0)
            size_bytes = dio_max(size_bytes, output.size_bytes);
    }
    return static_cast<double>(size_bytes);
}

// What a group's clients offer their server at once.
double burst_bytes(const Scenario &scenario)
{
    return scenario.clients_of(0) *
           std::min(largest_output_bytes(scenario),
                    static_cast<double>(scenario.staging.client_buffer_bytes));
}

// The pace of a busy server, if latency does not hold it back.
double block_interval_s(const Scenario &scenario)
{
    const Scenario::Platform &platform = scenario.platform;
    double bytes_per_s = std::min({scenario.drain_bytes_per_s(), platform.node_bytes_per_s,
                                   platform.storage.write_bytes_per_s.value_or(INFINITY)});
    return std::max(scenario.staging.block_bytes / bytes_per_s, seconds(platform.block_ns));
}

// How long the first block of a burst takes through all stages. This is what merging multiplies.
double pipeline_fill_s(const Scenario &scenario)
{
    const Scenario::Platform &platform = scenario.platform;
    const Scenario::Staging &staging = scenario.staging;
    double pulls = scenario.is_local() ? 0 : std::min(staging.max_pulls, staging.buffers);
    double byte_s = pulls / platform.node_bytes_per_s + 1 / scenario.drain_bytes_per_s() +
                    1 / platform.storage.write_bytes_per_s.value_or(INFINITY) +
                    1 / platform.local_server.cached_bytes_per_s.value_or(INFINITY) +
                    (scenario.operators.codec ? 1 / scenario.operators.codec->bytes_per_s : 0);
    return staging.block_bytes * byte_s +
           seconds(2 * platform.latency_ns + platform.block_ns + platform.local_server.block_ns);
}

// With fewer buffers than this, the pool would limit the pulls or starve the uplink.
uint32_t working_buffers(const Scenario &scenario)
{
    return std::min(scenario.staging.buffers,
                    scenario.staging.max_pulls + scenario.buffers_to_fill_uplink());
}

// A file is synced again as soon as its last sync ends. Blocks that came more slowly than that
// would save syncs, which matters if those have a price.
double limit_from_syncs(const Scenario &scenario)
{
    const Scenario::Platform &platform = scenario.platform;
    if (platform.storage.sync_per_file_ns == 0 && platform.local_server.sync_ns == 0)
        return INFINITY;
    return seconds(platform.storage.sync_ns) / block_interval_s(scenario);
}

// The working buffers grow with the blocks, and under `staged` clients gain from a larger pool.
double limit_from_pool(const Scenario &scenario)
{
    const Scenario::Staging &staging = scenario.staging;
    if (staging.ack_mode != DIO_ACK_STAGED || scenario.is_local())
        return INFINITY;
    return (staging.buffers + share_of_burst * burst_bytes(scenario) / staging.block_bytes) /
           working_buffers(scenario);
}

// Pulls delay messages by a block's time, and round-robin's turns are a block long. The release of
// small blocks is hidden by a link queue that is counted in bytes. A platform file's links have
// latencies, which each block pays.
bool block_size_matters(const Scenario &scenario)
{
    const Scenario::Staging &staging = scenario.staging;
    bool release_takes_time = scenario.platform.send_ns > 0 || scenario.platform.send_bytes_per_s;
    bool pulls_cross_file = scenario.platform.simgrid_file && !scenario.is_local();
    return pulls_cross_file || scenario.workload.message_bytes ||
           staging.policy == DIO_POLICY_ROUND_ROBIN ||
           (release_takes_time && staging.block_bytes < DIO_LINK_MIN_BYTES / DIO_BLOCKS_IN_LINK);
}

// In an overloaded group, a client's files overlap and compete for its window of requests. One that
// is shut out still gets a block at a time, so the order of commits depends on the block's size.
bool files_compete_for_window(const Scenario &scenario)
{
    double drain_s =
        scenario.clients_of(0) * scenario.blocks_per_step() * block_interval_s(scenario);
    double blocks_per_client =
        burst_bytes(scenario) / scenario.clients_of(0) / scenario.staging.block_bytes;
    return drain_s > seconds(scenario.workload.compute_ns) &&
           blocks_per_client > double{DIO_REQUEST_WINDOW};
}

} // namespace

uint32_t most_merged_blocks(const Scenario &scenario)
{
    if (block_size_matters(scenario) || files_compete_for_window(scenario))
        return 1;
    const Scenario::Staging &staging = scenario.staging;
    double largest_bytes =
        std::min({double{DIO_BLOCK_MAX_BYTES}, largest_output_bytes(scenario) / blocks_per_file_min,
                  static_cast<double>(staging.client_buffer_bytes) / blocks_per_client_buffer_min});
    double burst_s = burst_bytes(scenario) / staging.block_bytes * block_interval_s(scenario);
    double most = std::min({largest_bytes / staging.block_bytes,
                            double{DIO_REQUEST_WINDOW} / blocks_per_window_min,
                            share_of_burst * burst_s / pipeline_fill_s(scenario),
                            limit_from_syncs(scenario), limit_from_pool(scenario)});
    return static_cast<uint32_t>(std::max(1.0, most));
}

Scenario merge_blocks(const Scenario &scenario, uint32_t merged_blocks)
{
    Scenario coarse = scenario;
    coarse.staging.merged_blocks = merged_blocks;
    coarse.staging.block_bytes *= merged_blocks;
    coarse.staging.buffers =
        std::max(working_buffers(scenario), coarse.in_merged_blocks(scenario.staging.buffers));
    return coarse;
}

dio_server_stats unmerge(dio_server_stats stats, const Scenario &coarse, const Scenario &scenario)
{
    uint64_t buffers = scenario.staging.buffers;
    uint64_t in_use = (stats.pending + stats.full) * buffers / coarse.staging.buffers;
    stats.empty = buffers - in_use;
    stats.pending = dio_min(in_use, stats.pending); // max_pulls is the same in both
    stats.full = in_use - stats.pending;
    stats.requests *= coarse.staging.merged_blocks;
    return stats;
}

} // namespace dartio

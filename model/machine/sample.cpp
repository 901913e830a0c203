#include "machine/sample.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace dartio
{
namespace
{

// A barrier waits for the slowest rank. Jitter is uniform, so the slowest of n falls short of the
// limit by 2 x jitter / n of a step.
double count_groups_needed(const Scenario &scenario)
{
    constexpr double groups_min = 4, clients_min = 1000, share_of_step = 0.0005;
    double jitter = static_cast<double>(scenario.workload.jitter_ppm) / 1e6;
    double clients = std::max(clients_min, 2 * jitter / share_of_step);
    return std::max(groups_min, clients / scenario.clients_of(0));
}

uint32_t find_slowest_rank(const Scenario &scenario)
{
    std::pair<uint64_t, uint32_t> slowest{};
    for (uint32_t rank = 0; rank < scenario.clients; rank++) {
        uint64_t total_ns = 0;
        for (uint32_t step = 1; step <= scenario.workload.steps; step++)
            total_ns += scenario.compute_ns(rank, step);
        slowest = std::max(slowest, {total_ns, rank});
    }
    return slowest.second;
}

} // namespace

std::vector<uint32_t> sample_groups(const Scenario &scenario)
{
    std::map<uint32_t, std::vector<uint32_t>> servers_by_size;
    for (uint32_t server = 0; server < scenario.staging.servers; server++)
        servers_by_size[scenario.clients_of(server)].push_back(server);

    // The groups of each size are cut into equal runs, and the first of a run stands for it.
    double share = std::min(1.0, count_groups_needed(scenario) / scenario.staging.servers);
    std::vector<uint32_t> representatives(scenario.staging.servers);
    for (const auto &[clients, servers] : servers_by_size) {
        size_t count = servers.size();
        auto runs = static_cast<size_t>(std::ceil(share * static_cast<double>(count)));
        for (size_t run = 0; run < runs; run++) {
            size_t first = run * count / runs, end = (run + 1) * count / runs;
            for (size_t index = first; index < end; index++)
                representatives[servers[index]] = servers[first];
        }
    }
    // Without a barrier the run ends with the rank that computes longest, which a sample would
    // miss.
    if (!scenario.workload.barrier && scenario.workload.jitter_ppm > 0) {
        uint32_t slowest = scenario.server_of(find_slowest_rank(scenario));
        representatives[slowest] = slowest;
    }
    return representatives;
}

} // namespace dartio

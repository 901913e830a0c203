#include "machine/plan.hpp"

#include "machine/coarse.hpp"
#include "machine/sample.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace dartio
{
namespace
{

bool ranks_wait_for_each_other(const Scenario &scenario)
{
    return scenario.workload.barrier || scenario.workload.message_bytes;
}

bool groups_are_independent(const Scenario &scenario, const Traffic &traffic)
{
    return !ranks_wait_for_each_other(scenario) && !traffic.groups_compete_for_links &&
           !scenario.destination_can_bind();
}

// How often a client's buffer fills or a file ends, after which the uplink may have to start anew.
double count_bursts(const Scenario &scenario)
{
    double bursts = 0;
    for (const Scenario::Output &output : scenario.workload.outputs)
        bursts += scenario.files_per_client(output) *
                  std::ceil(static_cast<double>(output.size_bytes) /
                            static_cast<double>(scenario.staging.client_buffer_bytes));
    return bursts;
}

// A sync and a commit for every output of a group's clients, so many at once.
double longest_round_s(const Scenario &scenario)
{
    const Scenario::Storage &storage = scenario.platform.storage;
    auto files = static_cast<double>(scenario.clients_of(0) * scenario.workload.outputs.size());
    return std::ceil(files / double{DIO_JOBS_MAX}) * seconds(storage.sync_ns + storage.commit_ns) +
           files *
               seconds(storage.sync_per_file_ns + storage.commit_per_file_ns + storage.metadata_ns);
}

// Whether all outputs fit in a client's buffer, and are stored well before the next is written.
bool clients_never_wait(const Scenario &scenario, double drain_bytes_per_s)
{
    constexpr double load_max = 0.9;
    double bytes = 0, blocks = 0, period_s = INFINITY;
    for (const Scenario::Output &output : scenario.workload.outputs) {
        bytes += static_cast<double>(output.size_bytes);
        blocks += std::ceil(static_cast<double>(output.size_bytes) / scenario.staging.block_bytes);
        period_s = std::min(period_s, output.every * seconds(scenario.workload.compute_ns));
    }
    const Scenario::Platform &platform = scenario.platform;
    double client_s = bytes / drain_bytes_per_s +
                      blocks * seconds(platform.block_ns + platform.send_ns) +
                      bytes / platform.send_bytes_per_s.value_or(INFINITY) +
                      bytes / platform.storage.write_bytes_per_s.value_or(INFINITY);
    if (scenario.operators.codec) // at worst, one worker at a time and while the uplink stands idle
        client_s += bytes / scenario.operators.codec->bytes_per_s;
    // The last block may have to sit out one round of the destination's jobs before its own.
    double stored_s = client_s * scenario.clients_of(0) +
                      2 * (longest_round_s(scenario) + seconds(platform.uplink_latency_ns));
    return bytes <= static_cast<double>(scenario.staging.client_buffer_bytes) &&
           stored_s <= load_max * period_s;
}

// Whether even the worst placed group pulls well ahead of its uplink. Slow links then delay only
// the blocks at the head of each burst, by no more than this share of the compute time.
bool links_keep_up(const Scenario &scenario, const Traffic &traffic, double share_of_compute)
{
    constexpr double headroom = 2;
    const Scenario::Staging &staging = scenario.staging;
    double head_blocks = staging.ack_mode == DIO_ACK_STAGED
                             ? staging.buffers
                             : std::min(staging.buffers, staging.max_pulls);
    double delay_s = count_bursts(scenario) * head_blocks * staging.block_bytes *
                     (1 / traffic.group_bytes_per_s - 1 / scenario.platform.node_bytes_per_s);
    double compute_s = scenario.workload.steps * seconds(scenario.workload.compute_ns);
    return traffic.group_bytes_per_s >= headroom * scenario.drain_bytes_per_s() &&
           staging.buffers >= scenario.buffers_to_fill_uplink() &&
           delay_s <= share_of_compute * compute_s;
}

bool no_link_is_oversubscribed(const Scenario &scenario, const Traffic &traffic)
{
    return traffic.group_bytes_per_s >= scenario.platform.node_bytes_per_s;
}

// A shared destination or a barrier is no obstacle: like groups are busy at the same times, take
// like shares, and arrive together.
bool can_fold(const Scenario &scenario, const Traffic &traffic)
{
    constexpr double share_of_compute = 0.001;
    if (scenario.workload.jitter_ppm > 0 || scenario.workload.message_bytes)
        return false;
    // Under priority, the least delay can change who is served first, and so how long clients wait.
    bool order_matters = scenario.staging.policy == DIO_POLICY_PRIORITY &&
                         !clients_never_wait(scenario, scenario.drain_bytes_per_s());
    return no_link_is_oversubscribed(scenario, traffic) ||
           (!order_matters && links_keep_up(scenario, traffic, share_of_compute));
}

// The groups that are left out load no link, so links must not be what limits a group.
bool can_sample(const Scenario &scenario, const Traffic &traffic)
{
    constexpr double share_of_compute = 0.005;
    return !scenario.workload.message_bytes && (no_link_is_oversubscribed(scenario, traffic) ||
                                                links_keep_up(scenario, traffic, share_of_compute));
}

// There are at most two sizes of group, and the first of each stands for the others.
std::vector<uint32_t> fold_groups(const Scenario &scenario)
{
    std::map<uint32_t, uint32_t> first_of_size;
    std::vector<uint32_t> representatives(scenario.staging.servers);
    for (uint32_t server = 0; server < scenario.staging.servers; server++)
        representatives[server] =
            first_of_size.try_emplace(scenario.clients_of(server), server).first->second;
    return representatives;
}

Plan on_one_clock(const char *fidelity, std::vector<uint32_t> representatives)
{
    std::map<uint32_t, uint32_t> copies;
    for (uint32_t server : representatives)
        copies[server]++;
    Partition partition;
    for (auto [server, count] : copies)
        partition.push_back({server, count});
    return {fidelity, {partition}, std::move(representatives)};
}

// Opening and committing a file is as much work as a block, and so are about ten steps.
bool is_within_budget(const Scenario &scenario, const Plan &plan)
{
    constexpr double steps_per_block = 10;
    double block_bytes = static_cast<double>(scenario.staging.block_bytes) * plan.merged_blocks;
    double blocks = scenario.workload.steps / steps_per_block;
    for (const Scenario::Output &output : scenario.workload.outputs)
        blocks += scenario.files_per_client(output) *
                  (1 + std::ceil(static_cast<double>(output.size_bytes) / block_bytes));
    return blocks * static_cast<double>(count_clients(scenario, plan)) <=
           static_cast<double>(scenario.blocks_budget);
}

// Merges no more blocks than the budget asks for, to within a factor of two.
void coarsen(const Scenario &scenario, Plan &plan)
{
    uint32_t most = most_merged_blocks(scenario);
    while (plan.merged_blocks < most && !is_within_budget(scenario, plan))
        plan.merged_blocks = std::min(most, 2 * plan.merged_blocks);
    if (plan.merged_blocks > 1)
        plan.fidelity = plan.fidelity == "full" ? "coarse" : plan.fidelity + "+coarse";
}

} // namespace

Partition whole_machine(const Scenario &scenario)
{
    Partition partition;
    for (uint32_t server = 0; server < scenario.staging.servers; server++)
        partition.push_back({server, 1});
    return partition;
}

Plan make_exact_plan(const Scenario &scenario, const Traffic &traffic)
{
    if (scenario.allows_shortcuts && can_fold(scenario, traffic)) {
        Plan folded = on_one_clock("folded", fold_groups(scenario));
        if (count_clients(scenario, folded) < scenario.clients)
            return folded;
    }
    Plan plan{"full", {}, std::vector<uint32_t>(scenario.staging.servers)};
    std::iota(plan.representatives.begin(), plan.representatives.end(), 0);
    if (!groups_are_independent(scenario, traffic)) {
        plan.partitions.push_back(whole_machine(scenario));
        return plan;
    }
    // The results are those of one clock, and a group at a time stays in the processor's cache.
    for (const Group &group : whole_machine(scenario))
        plan.partitions.push_back({group});
    return plan;
}

Plan make_plan(const Scenario &scenario, const Traffic &traffic)
{
    Plan plan = make_exact_plan(scenario, traffic);
    if (!scenario.allows_shortcuts || is_within_budget(scenario, plan))
        return plan;
    if (plan.fidelity == "full" && can_sample(scenario, traffic)) {
        Plan sampled = on_one_clock("sampled", sample_groups(scenario));
        if (2 * count_clients(scenario, sampled) <= scenario.clients)
            plan = std::move(sampled);
    }
    coarsen(scenario, plan);
    return plan;
}

uint64_t count_clients(const Scenario &scenario, const Partition &partition)
{
    uint64_t clients = 0;
    for (const Group &group : partition)
        clients += scenario.clients_of(group.server);
    return clients;
}

uint64_t count_clients(const Scenario &scenario, const Plan &plan)
{
    uint64_t clients = 0;
    for (const Partition &partition : plan.partitions)
        clients += count_clients(scenario, partition);
    return clients;
}

} // namespace dartio

#include "machine/plan.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace dartio
{
namespace
{

bool ranks_wait_for_each_other(const Scenario &scenario)
{
    return scenario.workload.barrier || scenario.workload.ring_bytes;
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

// Whether it makes no difference where in the machine a group sits. It makes none at all if every
// group has a node's bandwidth. It makes next to none if even the worst placed pulls well ahead of
// its uplink, for then slow links delay only the blocks at the head of each burst.
bool interconnect_is_immaterial(const Scenario &scenario, const Traffic &traffic)
{
    constexpr double headroom = 2, share_of_compute = 0.001;
    const std::optional<Scenario::Codec> &codec = scenario.operators.codec;
    const Scenario::Platform &platform = scenario.platform;
    const Scenario::Staging &staging = scenario.staging;
    uint32_t buffers_min =
        DIO_BLOCKS_IN_LINK * (1 + staging.streams + (codec ? codec->workers : 0));
    if (traffic.group_bytes_per_s >= platform.node_bytes_per_s)
        return true;

    double drain_bytes_per_s =
        std::min(scenario.outflow_bytes_per_s(),
                 platform.destination_bytes_per_s.value_or(INFINITY) / staging.servers);
    double head_blocks = staging.ack_mode == DIO_ACK_STAGED
                             ? staging.buffers
                             : std::min(staging.buffers, staging.max_pulls);
    double delay_s = count_bursts(scenario) * head_blocks * staging.block_bytes *
                     (1 / traffic.group_bytes_per_s - 1 / platform.node_bytes_per_s);
    double compute_s = scenario.workload.steps * seconds(scenario.workload.compute_ns);
    // Under priority, the least delay can change who is served first, and so how long clients wait.
    bool order_matters =
        staging.policy == DIO_POLICY_PRIORITY && !clients_never_wait(scenario, drain_bytes_per_s);
    return !order_matters && traffic.group_bytes_per_s >= headroom * drain_bytes_per_s &&
           staging.buffers >= buffers_min && delay_s <= share_of_compute * compute_s;
}

// A shared destination is no obstacle: like groups are busy at the same times, and take like
// shares.
bool groups_of_one_size_are_alike(const Scenario &scenario, const Traffic &traffic)
{
    return scenario.workload.jitter_ppm == 0 && !ranks_wait_for_each_other(scenario) &&
           interconnect_is_immaterial(scenario, traffic);
}

// There are at most two sizes of group.
Plan fold(const Scenario &scenario)
{
    Plan plan{"folded", {Partition()}, {}};
    Partition &partition = plan.partitions.front();
    for (uint32_t server = 0; server < scenario.staging.servers; server++) {
        auto like = std::find_if(partition.begin(), partition.end(), [&](const Group &group) {
            return scenario.clients_of(group.server) == scenario.clients_of(server);
        });
        Group &group = like != partition.end() ? *like : partition.emplace_back(Group{server, 0});
        group.copies++;
        plan.representatives.push_back(group.server);
    }
    return plan;
}

} // namespace

Partition whole_machine(const Scenario &scenario)
{
    Partition partition;
    for (uint32_t server = 0; server < scenario.staging.servers; server++)
        partition.push_back({server, 1});
    return partition;
}

Plan make_plan(const Scenario &scenario, const Traffic &traffic)
{
    if (scenario.allows_shortcuts && groups_of_one_size_are_alike(scenario, traffic)) {
        Plan folded = fold(scenario);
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

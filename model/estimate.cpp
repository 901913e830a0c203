#include "simulation.hpp"

#include "direct_run.hpp"
#include "machine/coarse.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace dartio
{
namespace
{

// Fitted to the cases in docs/results/performance.md, on the machine named there.
constexpr double start_s = 0.02, block_s = 2.5e-6, hop_s = 0.05e-6, step_s = 0.1e-6;
constexpr double message_s = 0.3e-6, row_s = 0.4e-6;
constexpr double rival_s = 6e-9; // fitted to halos of 512 to 16,384 ranks, with SimGrid 3.32
constexpr double clients_in_cache = 3000; // with this many on one clock, all takes twice as long
constexpr double start_bytes = 30e6, client_bytes = 1500, buffered_block_bytes = 350;
constexpr double buffer_bytes = 100, link_bytes = 400, row_bytes = 170;
constexpr double server_bytes = 2500; // fitted to 100,000 local servers on one clock
constexpr double fetch_bytes = 2 * buffered_block_bytes; // not fitted: a stream and a request

struct Blocks {
    double written = 0, buffered = 0; // by one client: in all, and at once
};

Blocks count_blocks(const Scenario &scenario)
{
    auto block_bytes = static_cast<double>(
        dio_min(scenario.staging.block_bytes, scenario.staging.client_buffer_bytes));
    Blocks blocks;
    for (const Scenario::Output &output : scenario.workload.outputs) {
        double per_file = std::ceil(static_cast<double>(output.size_bytes) / block_bytes);
        blocks.written += scenario.files_per_client(output) * (per_file + 1); // 1 opens and commits
        blocks.buffered += per_file;
    }
    blocks.buffered = std::min(
        blocks.buffered, static_cast<double>(scenario.staging.client_buffer_bytes) / block_bytes);
    return blocks;
}

double count_samples(const Scenario &scenario, const Traffic &traffic)
{
    double makespan_s = std::max(scenario.workload.steps * seconds(scenario.workload.compute_ns),
                                 static_cast<double>(scenario.total_bytes()) / scenario.clients /
                                     traffic.client_bytes_per_s);
    return makespan_s / seconds(scenario.timeline_interval_ns) + 2;
}

// With many clients on one clock, fewer stay in the processor's cache.
double crowding(double clients_at_once)
{
    return 1 + std::log2(1 + clients_at_once / clients_in_cache);
}

struct Cost {
    double time_s, memory_bytes;
};

// Such messages go to SimGrid's solver, where each costs in proportion to all the others.
bool messages_share_links(const Scenario &scenario)
{
    return !scenario.workload.halo_grid.empty() &&
           (scenario.clients_per_node > 1 ||
            scenario.platform.topology == Scenario::Topology::dragonfly);
}

// Of one client's step with messages, in the run and again in its baseline.
double exchanges_s(const Scenario &scenario)
{
    double each_s = message_s + (messages_share_links(scenario) ? rival_s * scenario.clients : 0);
    return 2 * (step_s + each_s * static_cast<double>(scenario.workload.messages_per_step()));
}

Cost cost_of(const Restart &restart, double hops)
{
    const Scenario &scenario = restart.scenario;
    dio_client_config config{};
    config.buffer_bytes = scenario.staging.client_buffer_bytes;
    Owned<dio_client> client(allocated(dio_client_create(&config)));
    auto piece_bytes = static_cast<double>(
        dio_min(scenario.staging.block_bytes, dio_client_landing_bytes(client.get()) / 2));
    double pieces = 1 + std::ceil(static_cast<double>(scenario.workload.restart_bytes.value_or(0)) /
                                  piece_bytes);
    auto simulated = static_cast<double>(count_clients(scenario, restart.plan));
    auto at_once = static_cast<double>(count_clients(scenario, restart.plan.partitions.front()));
    return {simulated * pieces * (block_s + hops * hop_s) * crowding(at_once),
            start_bytes + at_once * (client_bytes + link_bytes +
                                     std::min<double>(pieces, DIO_FETCH_WINDOW) * fetch_bytes)};
}

// A file is taken to cost a fifth of a block, and a step without one next to nothing.
Cost cost_of_direct_run(const Scenario &scenario)
{
    auto simulated = static_cast<double>(count_clients(scenario, plan_direct_run(scenario)));
    double each_step_s = scenario.workload.message_bytes ? exchanges_s(scenario) : step_s / 10;
    double client_s =
        scenario.workload.steps * (scenario.files_per_step() * block_s / 5 + each_step_s);
    return {start_s + simulated * client_s * crowding(simulated) + scenario.clients * row_s,
            start_bytes + simulated * client_bytes + scenario.staging.servers * row_bytes};
}

std::string as_json(const std::string &fidelity, const Cost &cost)
{
    return nlohmann::ordered_json{{"fidelity", fidelity},
                                  {"seconds", cost.time_s},
                                  {"memory_bytes", std::llround(std::min(cost.memory_bytes, 1e18))}}
        .dump();
}

} // namespace

std::string estimate(const Scenario &scenario)
{
    if (scenario.is_direct())
        return as_json(plan_direct_run(scenario).fidelity, cost_of_direct_run(scenario));
    Topology topology(scenario);
    Traffic traffic = survey_traffic(scenario, topology);
    Plan plan = make_plan(scenario, traffic);
    Blocks blocks = count_blocks(merge_blocks(scenario, plan.merged_blocks));
    double hops = topology.mean_hops_to_server(), samples = count_samples(scenario, traffic);
    bool exchanges = scenario.workload.message_bytes.has_value();

    // The first partition is the largest.
    auto simulated = static_cast<double>(count_clients(scenario, plan));
    auto at_once = static_cast<double>(count_clients(scenario, plan.partitions.front()));
    auto servers_at_once = static_cast<double>(plan.partitions.front().size());
    double servers_simulated = servers_at_once * static_cast<double>(plan.partitions.size());
    double sampled = scenario.sampled_servers();
    double rows = scenario.clients + scenario.staging.servers + samples * sampled;

    double client_s = blocks.written * (block_s + hops * hop_s) +
                      scenario.workload.steps * (exchanges ? exchanges_s(scenario) : step_s);
    double time_s = start_s + simulated * client_s * crowding(at_once) + rows * row_s +
                    scenario.compute_nodes() * hops * hop_s;
    double links = scenario.platform.topology == Scenario::Topology::torus ? 3 : 1;
    double memory_bytes =
        start_bytes + at_once * (client_bytes + blocks.buffered * buffered_block_bytes) +
        servers_at_once * (server_bytes + scenario.staging.buffers * buffer_bytes) +
        simulated * links * link_bytes +
        (scenario.compute_nodes() * links / 3 + scenario.staging.servers +
         samples * std::min(sampled, servers_simulated)) *
            row_bytes;
    if (scenario.workload.restart_bytes) {
        Cost restart = cost_of(Restart(scenario, topology, plan), hops);
        time_s += restart.time_s;
        memory_bytes = std::max(memory_bytes, restart.memory_bytes);
    }
    if (scenario.direct)
        time_s += cost_of_direct_run(*scenario.direct).time_s;
    return as_json(plan.fidelity, {time_s, memory_bytes});
}

} // namespace dartio

#include "baseline.hpp"

#include "direct_run.hpp"

#include <algorithm>

namespace dartio
{
namespace
{

Baseline run_without_output(const Context &context)
{
    Scenario quiet = context.scenario;
    quiet.workload.outputs.clear();
    quiet.timeline_interval_ns = DIO_NEVER;
    Backlog backlog(quiet);
    Records records(quiet.staging.servers);
    Context silent{quiet,   context.topology, context.solver, context.progress,
                   backlog, context.derived};
    if (quiet.is_direct())
        records = write_directly(silent, plan_direct_run(quiet));
    else
        run_steps(silent, whole_machine(quiet), records);

    double communicate_s = 0;
    for (const Record &record : records) {
        for (const Application::Totals &client : record.clients)
            communicate_s += seconds(client.communicate_ns);
    }
    return {makespan_ns(records), communicate_s / quiet.clients};
}

// Without jitter, one stands for all.
std::vector<uint32_t> distinct_ranks(const Scenario &scenario, const Plan &plan)
{
    if (scenario.workload.jitter_ppm == 0)
        return {0};
    std::vector<uint32_t> ranks;
    for (uint32_t rank = 0; rank < scenario.clients; rank++) {
        if (uint32_t server = scenario.server_of(rank); plan.representatives[server] == server)
            ranks.push_back(rank);
    }
    return ranks;
}

Baseline add_up_compute(const Scenario &scenario, const std::vector<uint32_t> &ranks)
{
    std::vector<uint64_t> totals_ns(ranks.size());
    uint64_t slowest_total_ns = 0;
    for (uint32_t step = 1; step <= scenario.workload.steps; step++) {
        uint64_t slowest_ns = 0;
        for (size_t index = 0; index < ranks.size(); index++) {
            uint64_t compute_ns = scenario.compute_ns(ranks[index], step);
            totals_ns[index] += compute_ns;
            slowest_ns = dio_max(slowest_ns, compute_ns);
        }
        slowest_total_ns += slowest_ns;
    }
    if (!scenario.workload.barrier)
        return {*std::max_element(totals_ns.begin(), totals_ns.end()), 0};
    double idle_s = 0;
    for (uint64_t total_ns : totals_ns)
        idle_s += seconds(slowest_total_ns - total_ns);
    return {slowest_total_ns, idle_s / static_cast<double>(totals_ns.size())};
}

} // namespace

Baseline find_baseline(const Context &context, const Plan &plan)
{
    return context.scenario.workload.message_bytes
               ? run_without_output(context)
               : add_up_compute(context.scenario, distinct_ranks(context.scenario, plan));
}

} // namespace dartio

#include "simulation.hpp"

#include "results.hpp"

namespace dartio
{

void simulate(const Scenario &scenario, const std::filesystem::path &directory, bool show_progress)
{
    Topology topology(scenario);
    Traffic traffic = survey_traffic(scenario, topology);
    Plan plan = make_plan(scenario, traffic);
    std::filesystem::create_directories(directory);
    Results results(directory, scenario, plan);

    uint64_t baseline_clients = scenario.workload.ring_bytes ? scenario.clients : 0;
    Progress progress(count_clients(scenario, plan) + baseline_clients, show_progress);
    std::unique_ptr<Solver> solver = make_solver();
    Backlog backlog(scenario);
    DerivedOutputs derived(scenario);
    Context context{scenario, topology, *solver, progress, backlog, derived};
    Records records(scenario.staging.servers);
    for (const Partition &partition : plan.partitions)
        run_steps(context, partition, records);

    Baseline baseline = find_baseline(context);
    std::vector<Restart::Totals> restarts(scenario.clients);
    if (scenario.workload.restart_bytes)
        restarts = Restart(scenario, topology, plan).run(context);
    double unhindered_step_s = seconds(baseline.makespan_ns) / scenario.workload.steps +
                               scenario.bytes_per_step() / scenario.platform.copy_bytes_per_s +
                               (scenario.ranks_share_cores() ? scenario.processor_s_per_step() : 0);
    results.publish(records, restarts, baseline, backlog.grows(traffic, unhindered_step_s),
                    derived.outcome(unhindered_step_s));
}

} // namespace dartio

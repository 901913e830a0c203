#include "simulation.hpp"

#include "direct_run.hpp"
#include "machine/coarse.hpp"
#include "results.hpp"

namespace dartio
{
namespace
{

// For how long a step's output keeps each core of the busiest local server at work.
double core_s_per_step(const Scenario &scenario, const Records &records)
{
    if (!scenario.is_local())
        return 0;
    return seconds(most_processor_ns(records)) / scenario.cores_of(0) / scenario.workload.steps;
}

// All that a run of direct writes needs around it.
struct DirectRun {
    DirectRun(const Scenario &scenario, Solver &solver, bool show_progress)
        : plan(plan_direct_run(scenario)), topology(scenario),
          progress(count_clients(scenario, plan) * (scenario.workload.message_bytes ? 2 : 1),
                   show_progress),
          backlog(scenario),
          derived(scenario), context{scenario, topology, solver, progress, backlog, derived}
    {
    }

    Plan plan;
    Topology topology;
    Progress progress;
    Backlog backlog;
    DerivedOutputs derived;
    Context context;
};

std::optional<uint64_t> direct_makespan_ns(const Scenario &staged, Solver &solver)
{
    if (!staged.direct)
        return std::nullopt;
    DirectRun run(*staged.direct, solver, false);
    return makespan_ns(write_directly(run.context, run.plan));
}

void simulate_direct(const Scenario &scenario, const std::filesystem::path &directory,
                     bool show_progress)
{
    std::unique_ptr<Solver> solver = make_solver(scenario);
    DirectRun run(scenario, *solver, show_progress);
    std::filesystem::create_directories(directory);
    Results results(directory, scenario, run.plan);
    Activity activity;
    run.context.activity = &activity;
    Records records = write_directly(run.context, run.plan);
    std::vector<Restart::Totals> restarts(scenario.clients);
    if (scenario.workload.restart_bytes)
        restarts = read_directly(run.context, run.plan);
    results.publish_activity(activity, makespan_ns(records));
    results.publish(records, restarts, find_baseline(run.context, run.plan), false, std::nullopt,
                    makespan_ns(records));
}

Records run_plan(const Context &context, const Plan &plan)
{
    const Scenario &scenario = context.scenario;
    Scenario coarse = merge_blocks(scenario, plan.merged_blocks);
    Context steps{coarse,          context.topology, context.solver,  context.progress,
                  context.backlog, context.derived,  context.activity};
    Records records(scenario.staging.servers);
    for (const Partition &partition : plan.partitions)
        run_steps(steps, partition, records);
    for (Record &record : records) {
        for (dio_server_stats &sample : record.samples)
            sample = unmerge(sample, coarse, scenario);
        record.last = unmerge(record.last, coarse, scenario);
    }
    return records;
}

} // namespace

void simulate(const Scenario &scenario, const std::filesystem::path &directory, bool show_progress)
{
    if (scenario.is_direct())
        return simulate_direct(scenario, directory, show_progress);
    Topology topology(scenario);
    Traffic traffic = survey_traffic(scenario, topology);
    Plan plan = make_plan(scenario, traffic);
    std::filesystem::create_directories(directory);
    Results results(directory, scenario, plan);

    uint64_t baseline_clients = scenario.workload.message_bytes ? scenario.clients : 0;
    Progress progress(count_clients(scenario, plan) + baseline_clients, show_progress);
    std::unique_ptr<Solver> solver = make_solver(scenario);
    Backlog backlog(scenario);
    DerivedOutputs derived(scenario);
    Activity activity;
    Context context{scenario, topology, *solver, progress, backlog, derived, &activity};
    Records records = run_plan(context, plan);

    Baseline baseline = find_baseline(context, plan);
    std::vector<Restart::Totals> restarts(scenario.clients);
    if (scenario.workload.restart_bytes)
        restarts = Restart(scenario, topology, plan).run(context);
    double core_s = core_s_per_step(scenario, records);
    double unhindered_step_s = seconds(baseline.makespan_ns) / scenario.workload.steps +
                               scenario.bytes_per_step() / scenario.platform.copy_bytes_per_s +
                               (scenario.ranks_share_cores() ? core_s : 0);
    bool backlog_grows = backlog.grows(traffic, unhindered_step_s) || core_s > unhindered_step_s;
    results.publish_activity(activity, makespan_ns(records));
    results.publish(records, restarts, baseline, backlog_grows, derived.outcome(unhindered_step_s),
                    direct_makespan_ns(scenario, *solver));
}

} // namespace dartio

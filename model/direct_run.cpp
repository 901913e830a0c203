#include "direct_run.hpp"

#include "drivers/direct_writer.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <list>

namespace dartio
{
namespace
{

FileSystem::Rates rates_for_writes(const Scenario::Platform &platform)
{
    return {std::min({platform.uplink_bytes_per_s, platform.node_bytes_per_s,
                      platform.storage.write_bytes_per_s.value_or(INFINITY)}),
            platform.destination_bytes_per_s.value_or(INFINITY)};
}

FileSystem::Rates rates_for_reads(const Scenario::Platform &platform)
{
    return {std::min(platform.uplink_read_bytes_per_s.value_or(platform.uplink_bytes_per_s),
                     platform.node_bytes_per_s),
            platform.destination_read_bytes_per_s.value_or(
                platform.destination_bytes_per_s.value_or(INFINITY))};
}

std::vector<uint64_t> slowest_compute_ns(const Scenario &scenario)
{
    std::vector<uint64_t> slowest_ns(scenario.workload.barrier ? scenario.workload.steps + 1 : 0);
    uint32_t unlike_ranks = scenario.workload.jitter_ppm > 0 ? scenario.clients : 1;
    for (uint32_t step = 1; step < slowest_ns.size(); step++) {
        for (uint32_t rank = 0; rank < unlike_ranks; rank++)
            slowest_ns[step] = dio_max(slowest_ns[step], scenario.compute_ns(rank, step));
    }
    return slowest_ns;
}

struct DirectGroup {
    DirectGroup(DirectWriter::Job &job, const Group &group) : number(group.server)
    {
        const Scenario &scenario = job.world.scenario;
        uplink.copies = group.copies;
        stats.clients = scenario.clients_of(number);
        for (uint32_t i = 0; i < scenario.clients_of(number); i++)
            writers.emplace_back(job, uplink, stats, scenario.first_rank_of(number) + i).start();
    }

    dio_server_stats stats_at(uint64_t time_ns) const
    {
        dio_server_stats now = stats;
        now.uplink_busy_ns = uplink.busy_ns_at(time_ns);
        return now;
    }

    uint32_t number;
    FileSystem::Uplink uplink;
    dio_server_stats stats{};
    std::list<DirectWriter> writers; // events point at them
};

void sample_timeline(World &world, const std::deque<DirectGroup> &groups, Records &records)
{
    world.events.before_time_advances([&, sample_ns = uint64_t{0}](uint64_t time_ns) mutable {
        const Scenario &scenario = world.scenario;
        if (sample_ns < time_ns)
            check_timeline_length(scenario, time_ns);
        for (; sample_ns < time_ns; sample_ns += scenario.timeline_interval_ns) {
            for (const DirectGroup &group : groups) {
                if (scenario.is_sampled(group.number) || group.uplink.copies > 1)
                    records[group.number].samples.push_back(group.stats_at(sample_ns));
            }
        }
    });
}

} // namespace

// Without jitter, groups of one size stay in step. A barrier does not change that.
Plan plan_direct_run(const Scenario &scenario)
{
    bool are_alike = scenario.allows_shortcuts && scenario.workload.jitter_ppm == 0 &&
                     !scenario.workload.message_bytes;
    Plan plan{};
    Partition &groups = plan.partitions.emplace_back();
    std::map<uint32_t, size_t> by_likeness;
    for (uint32_t uplink = 0; uplink < scenario.staging.servers; uplink++) {
        auto [like, is_new] =
            by_likeness.emplace(are_alike ? scenario.clients_of(uplink) : uplink, groups.size());
        Group &group = is_new ? groups.emplace_back(Group{uplink, 0}) : groups[like->second];
        group.copies++;
        plan.representatives.push_back(group.server);
    }
    plan.fidelity = groups.size() < scenario.staging.servers ? "folded" : "full";
    return plan;
}

Records write_directly(const Context &context, const Plan &plan)
{
    const Scenario &scenario = context.scenario;
    uint64_t clients = count_clients(scenario, plan);
    World world(context, clients);
    FileSystem file_system(world.events, scenario.platform, rates_for_writes(scenario.platform));
    DirectWriter::Job job{world, file_system, world.barrier, slowest_compute_ns(scenario)};
    std::deque<DirectGroup> groups;
    for (const Group &group : plan.partitions.front())
        groups.emplace_back(job, group);

    Records records(scenario.staging.servers);
    sample_timeline(world, groups, records);
    context.solver.run(world.events);
    for (const DirectGroup &group : groups) {
        Record &record = records[group.number];
        record.last = group.stats_at(world.events.now_ns());
        for (const DirectWriter &writer : group.writers)
            record.clients.push_back(writer.totals());
        if (world.clients_finished != clients ||
            record.last.bytes_delivered !=
                scenario.total_bytes() / scenario.clients * group.writers.size())
            throw std::logic_error("the simulation of direct writes stalled");
    }
    return records;
}

std::vector<Restart::Totals> read_directly(const Context &context, const Plan &plan)
{
    const Scenario &scenario = context.scenario;
    uint64_t size_bytes = scenario.workload.restart_bytes.value_or(0);
    Events events;
    FileSystem file_system(events, scenario.platform, rates_for_reads(scenario.platform));
    std::vector<FileSystem::Uplink> uplinks(scenario.staging.servers);
    std::vector<uint64_t> read_ns(uplinks.size()); // an uplink's ranks end together
    for (const Group &group : plan.partitions.front()) {
        uplinks[group.server].copies = group.copies;
        file_system.read(uplinks[group.server], size_bytes * scenario.clients_of(group.server),
                         [&, uplink = group.server] { read_ns[uplink] = events.now_ns(); });
    }
    context.solver.run(events);
    std::vector<Restart::Totals> totals(scenario.clients);
    for (uint32_t rank = 0; rank < scenario.clients; rank++)
        totals[rank] = {read_ns[plan.representatives[scenario.server_of(rank)]], size_bytes};
    return totals;
}

} // namespace dartio

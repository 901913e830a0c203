#include "steps.hpp"

#include "drivers/staging_server.hpp"

namespace dartio
{
namespace
{

void check_total(const char *what, uint64_t counted, uint64_t expected)
{
    if (counted != expected)
        throw std::logic_error("a server ended with " + std::to_string(counted) + " " + what +
                               ", not " + std::to_string(expected));
}

class GroupRun
{
public:
    GroupRun(World &world, const Group &group, Record &record)
        : world_(world), server_(world, group.server, group.copies), record_(record)
    {
        uint32_t end = world.scenario.first_rank_of(group.server + 1);
        for (uint32_t rank = world.scenario.first_rank_of(group.server); rank < end; rank++)
            clients_.emplace_back(world, server_, rank).start();
    }

    void sample(uint64_t time_ns) { record_.samples.push_back(server_.stats_at(time_ns)); }

    void finish()
    {
        for (const Application &client : clients_) {
            if (!client.finished())
                throw std::logic_error("the simulation stalled: rank " +
                                       std::to_string(client.rank()) + " is stuck in step " +
                                       std::to_string(client.step()));
            record_.clients.push_back(client.totals());
        }
        record_.last = server_.stats_at(world_.events.now_ns());
        record_.processor_ns = server_.processor_ns();
        check_conservation();
    }

private:
    void check_conservation() const
    {
        const Scenario &scenario = world_.scenario;
        const dio_server_stats &stats = record_.last;
        uint64_t bytes = scenario.total_bytes() / scenario.clients * clients_.size();
        uint64_t files = scenario.total_files() / scenario.clients * clients_.size();
        uint64_t written = 0;
        for (const Application &client : clients_)
            written += client.totals().bytes_written;
        check_total("bytes written", written, bytes);
        check_total("bytes pulled", stats.bytes_pulled, bytes);
        check_total("bytes sent", stats.bytes_sent, bytes);
        check_total("bytes stored", server_.destination().bytes_stored(), bytes);
        check_total("bytes delivered", stats.bytes_delivered, bytes);
        check_total("files committed", stats.streams_committed, files);
        check_total("buffers in use", stats.pending + stats.full, 0);
    }

    World &world_;
    StagingServer server_;
    std::deque<Application> clients_; // events point at them, and a deque never moves its elements
    Record &record_;
};

} // namespace

void check_timeline_length(const Scenario &scenario, uint64_t time_ns)
{
    constexpr uint64_t rows_max = 20'000'000;
    if (time_ns / scenario.timeline_interval_ns > rows_max / scenario.sampled_servers())
        throw InputError("timeline_interval_s is too short: the timeline would pass " +
                         std::to_string(rows_max) + " rows");
}

void run_steps(const Context &context, const Partition &partition, Records &records)
{
    const Scenario &scenario = context.scenario;
    uint64_t clients = count_clients(scenario, partition);
    World world(context, clients);
    std::deque<GroupRun> groups;
    std::vector<GroupRun *> sampled;
    for (const Group &group : partition) {
        GroupRun &run = groups.emplace_back(world, group, records[group.server]);
        if (scenario.is_sampled(group.server) || group.copies > 1)
            sampled.push_back(&run);
    }

    uint64_t sample_ns = 0;
    world.events.before_time_advances([&](uint64_t time_ns) {
        if (world.clients_finished == clients || sampled.empty())
            return; // a server's timer may still be set, for long after
        if (sample_ns < time_ns)
            check_timeline_length(scenario, time_ns);
        for (; sample_ns < time_ns; sample_ns += scenario.timeline_interval_ns) {
            for (GroupRun *group : sampled)
                group->sample(sample_ns);
        }
    });
    context.solver.run(world.events);
    for (GroupRun &group : groups)
        group.finish();
}

uint64_t makespan_ns(const Records &records)
{
    uint64_t end_ns = 0;
    for (const Record &record : records) {
        for (const Application::Totals &client : record.clients)
            end_ns = dio_max(end_ns, client.finish_ns);
    }
    return end_ns;
}

uint64_t most_processor_ns(const Records &records)
{
    uint64_t most_ns = 0;
    for (const Record &record : records)
        most_ns = dio_max(most_ns, record.processor_ns);
    return most_ns;
}

} // namespace dartio

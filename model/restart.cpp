#include "restart.hpp"

#include "drivers/client.hpp"
#include "drivers/staging_server.hpp"

namespace dartio
{
namespace
{

// One rank in its dart_read.
class Reader final : public Client
{
public:
    Reader(World &world, StagingServer &server, uint32_t rank)
        : Client(world, server, rank, world.topology.path_from_server(rank))
    {
        read_.kind = DIO_FETCH_BYTES;
        read_.name = "restart";
        read_.size_bytes = world.scenario.workload.restart_bytes.value_or(0);
        dio_client_start_read(core(), &read_, now_ns());
        act();
    }

    ~Reader() override { destroy_core(); } // which points into `read_` unless that is finished

    Restart::Totals totals() const
    {
        if (read_.stage != DIO_READ_FINISHED || totals_.bytes_read != read_.size_bytes)
            throw std::logic_error("the restart stalled: rank " + std::to_string(rank()) +
                                   " has read " + std::to_string(totals_.bytes_read) + " bytes");
        return totals_;
    }

private:
    void wake() override
    {
        dio_landed landed;
        if (read_.stage == DIO_READ_FINISHED) {
            expect_success(dio_read_outcome(&read_).error, "a read failed");
            totals_.restart_ns = now_ns();
        } else if (!copying_ && dio_read_take_landed(&read_, &landed)) {
            copy(landed);
        }
    }

    void copy(const dio_landed &landed)
    {
        copying_ = true;
        world().events.after(copy_ns(landed.length), [this, landed] {
            copying_ = false;
            totals_.bytes_read += landed.length;
            dio_client_return_landed(core(), &landed, true);
            act();
            wake();
        });
    }

    dio_read read_{};
    bool copying_ = false;
    Restart::Totals totals_{};
};

using TotalsByServer = std::vector<std::vector<Restart::Totals>>;

void run_partition(const Context &context, const Partition &partition, TotalsByServer &totals)
{
    const Scenario &scenario = context.scenario;
    World world(context, count_clients(scenario, partition));
    std::deque<StagingServer> servers;
    std::deque<Reader> readers;
    for (const Group &group : partition) {
        StagingServer &server = servers.emplace_back(world, group.server, group.copies);
        uint32_t end = scenario.first_rank_of(group.server + 1);
        for (uint32_t rank = scenario.first_rank_of(group.server); rank < end; rank++)
            readers.emplace_back(world, server, rank);
    }
    context.solver.run(world.events);
    for (const Reader &reader : readers)
        totals[scenario.server_of(reader.rank())].push_back(reader.totals());
}

} // namespace

Restart::Restart(const Scenario &whole, const Topology &topology, const Plan &steps)
    : scenario(whole)
{
    scenario.workload.jitter_ppm = 0;
    scenario.workload.barrier = false;
    scenario.workload.message_bytes.reset();
    scenario.operators = {}; // what is read back is not encoded
    if (whole.platform.uplink_read_bytes_per_s)
        scenario.platform.uplink_bytes_per_s = *whole.platform.uplink_read_bytes_per_s;
    if (whole.platform.destination_read_bytes_per_s)
        scenario.platform.destination_bytes_per_s = whole.platform.destination_read_bytes_per_s;
    Traffic traffic = survey_traffic(scenario, topology, &Topology::path_from_server);
    // There is no compute time beside which a slower link's delay would be small.
    scenario.allows_shortcuts = count_clients(whole, steps) < whole.clients &&
                                traffic.group_bytes_per_s >= whole.platform.node_bytes_per_s;
    plan = make_exact_plan(scenario, traffic);
}

std::vector<Restart::Totals> Restart::run(const Context &context) const
{
    TotalsByServer simulated(scenario.staging.servers);
    Context reads{scenario,         context.topology, context.solver,
                  context.progress, context.backlog,  context.derived};
    for (const Partition &partition : plan.partitions)
        run_partition(reads, partition, simulated);
    std::vector<Totals> totals;
    for (uint32_t representative : plan.representatives)
        totals.insert(totals.end(), simulated[representative].begin(),
                      simulated[representative].end());
    return totals;
}

} // namespace dartio

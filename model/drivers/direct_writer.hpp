#pragma once

#include "drivers/application.hpp"
#include "drivers/file_system.hpp"

namespace dartio
{

// One rank without dartio. It takes the steps of an Application, but stands still until each file
// is durable, and all of that time is its wait.
class DirectWriter
{
public:
    // What the ranks of one run share.
    struct Job {
        World &world;
        FileSystem &file_system;
        Barrier &barrier;
        std::vector<uint64_t> slowest_ns; // with a barrier, the longest compute phase of each step
    };

    DirectWriter(Job &job, FileSystem::Uplink &uplink, dio_server_stats &stats, uint32_t rank)
        : job_(job), uplink_(uplink), stats_(stats), rank_(rank)
    {
    }

    void start() { compute(); }

    const Application::Totals &totals() const { return totals_; }

private:
    const Scenario::Workload &workload() const { return job_.world.scenario.workload; }
    uint64_t now_ns() const { return job_.world.events.now_ns(); }

    void count_in(PhaseMeter Activity::*meter, uint64_t start_ns, uint64_t end_ns) const;
    bool only_computes() const;
    void compute();
    void communicate();
    void write_from(size_t output);
    void join_barrier();
    void finish_step();

    Job &job_;
    FileSystem::Uplink &uplink_;
    dio_server_stats &stats_; // of its uplink
    uint32_t rank_, step_ = 0;
    uint64_t since_ns_ = 0; // when it began to wait or communicate
    Application::Totals totals_{};
};

} // namespace dartio

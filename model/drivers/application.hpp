#pragma once

#include "drivers/client.hpp"

namespace dartio
{

// One rank: what dartio-workload and libdartio do together, around the core's client. In each step
// it computes, communicates, writes the outputs that are due and joins the barrier. After the last
// it waits for the commits.
class Application final : public Client
{
public:
    struct Totals {
        uint64_t compute_ns, communicate_ns, wait_ns, send_ns, drain_ns, interference_ns;
        uint64_t bytes_written, commit_lag_max_ns, finish_ns;
    };

    Application(World &world, StagingServer &server, uint32_t rank);

    void start() { compute_next_step(); }

    uint32_t step() const { return step_; }
    bool finished() const { return phase_ == Phase::finished; }
    const Totals &totals() const { return totals_; }

private:
    enum class Phase : uint8_t {
        running, // computing, communicating or copying: an event will carry on
        waiting, // for room in the buffer
        draining,
        finished,
    };

    template <class Done> void work(uint64_t work_ns, Done done);
    void compute_next_step();
    void communicate();
    void set_communicating(bool communicating);
    void begin_outputs();
    void write_outputs();
    bool write_output(const Scenario::Output &output);
    bool may_proceed(int result);
    void copy(uint64_t size_bytes);
    void join_barrier();
    void finish_step();
    void finish_if_drained();
    void wake() override;

    void count_in(PhaseMeter Activity::*meter);
    void block(Phase phase);
    uint64_t unblock(Phase phase);

    // Where the application stands.
    Phase phase_ = Phase::running;
    uint32_t step_ = 0, output_ = 0;
    dio_client_stream *stream_ = nullptr;
    uint64_t offset_ = 0;
    uint64_t since_ns_ = 0; // when it began to wait or communicate
    PhaseMeter Activity::*meter_ = nullptr;

    Totals totals_{};
};

} // namespace dartio

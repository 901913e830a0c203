#include "drivers/application.hpp"

#include "drivers/staging_server.hpp"

#include <cerrno>

namespace dartio
{

Application::Application(World &world, StagingServer &server, uint32_t rank)
    : Client(world, server, rank, world.topology.path_to_server(rank))
{
}

// Keeps the rank's core busy. What its server takes meanwhile has to be made up, and so on.
template <class Done> void Application::work(uint64_t work_ns, Done done)
{
    if (!world().scenario.ranks_share_cores())
        return world().events.after(work_ns, done);
    world().events.after(work_ns, [this, done, taken_ns = server().taken_ns()] {
        uint64_t lost_ns = server().taken_ns() - taken_ns;
        totals_.interference_ns += lost_ns;
        if (lost_ns > 0)
            work(lost_ns, done);
        else
            done();
    });
}

void Application::compute_next_step()
{
    step_++;
    output_ = 0;
    uint64_t compute_ns = world().scenario.compute_ns(rank(), step_);
    totals_.compute_ns += compute_ns;
    work(compute_ns, [this] { communicate(); });
}

void Application::communicate()
{
    if (!world().scenario.workload.message_bytes) {
        begin_outputs();
        return;
    }
    since_ns_ = now_ns();
    count_in(&Activity::communication);
    set_communicating(true);
    world().exchange.start(rank(), [this] {
        totals_.communicate_ns += now_ns() - since_ns_;
        set_communicating(false);
        begin_outputs();
    });
}

// dart_phase
void Application::set_communicating(bool communicating)
{
    dio_client_set_phase(core(), communicating);
    if (dio_client_has_work(core()))
        act();
}

void Application::begin_outputs()
{
    count_in(&Activity::output);
    world().backlog.note(step_, core());
    write_outputs();
}

// Goes on from wherever the last copy or wait left off.
void Application::write_outputs()
{
    const std::vector<Scenario::Output> &outputs = world().scenario.workload.outputs;
    for (; output_ < outputs.size(); output_++) {
        if (step_ % outputs[output_].every == 0 && !write_output(outputs[output_]))
            return;
    }
    join_barrier();
}

// dart_open, dart_write and dart_close. Returns false if time must pass first.
bool Application::write_output(const Scenario::Output &output)
{
    if (!stream_) {
        std::string name = output.name + "/" + std::to_string(step_) + "/" + std::to_string(rank());
        if (!may_proceed(dio_client_open(core(), name.c_str(), &stream_)))
            return false;
        offset_ = 0;
    }
    if (offset_ < output.size_bytes) {
        dio_span span;
        if (may_proceed(dio_client_reserve(core(), stream_, offset_, output.size_bytes - offset_,
                                           &span, now_ns())))
            copy(span.size_bytes);
        return false;
    }
    dio_client_close(core(), stream_, now_ns());
    stream_ = nullptr;
    act();
    return true;
}

// A call that must wait first tells the server what it has.
bool Application::may_proceed(int result)
{
    if (result == -EAGAIN) {
        block(Phase::waiting);
        act();
        return false;
    }
    expect_success(result, "a write failed");
    return true;
}

void Application::copy(uint64_t size_bytes)
{
    uint64_t send_ns = copy_ns(size_bytes);
    totals_.send_ns += send_ns;
    work(send_ns, [this, size_bytes] {
        dio_client_filled(core(), stream_, size_bytes, DIO_NO_CHECKSUM, now_ns());
        offset_ += size_bytes;
        totals_.bytes_written += size_bytes;
        write_outputs();
    });
}

void Application::join_barrier()
{
    if (!world().scenario.workload.barrier) {
        finish_step();
        return;
    }
    since_ns_ = now_ns();
    count_in(&Activity::communication);
    world().barrier.arrive([this] {
        totals_.communicate_ns += now_ns() - since_ns_;
        finish_step();
    });
}

void Application::finish_step()
{
    count_in(nullptr);
    world().progress.step_finished();
    if (step_ < world().scenario.workload.steps) {
        compute_next_step();
        return;
    }
    block(Phase::draining);
    finish_if_drained();
}

void Application::finish_if_drained()
{
    if (dio_client_unfinished_streams(core()) > 0)
        return;
    totals_.drain_ns = unblock(Phase::finished);
    totals_.finish_ns = now_ns();
    totals_.commit_lag_max_ns = commit_lag_max_ns();
    world().clients_finished++;
}

void Application::wake()
{
    if (phase_ == Phase::waiting) {
        totals_.wait_ns += unblock(Phase::running);
        write_outputs();
    } else if (phase_ == Phase::draining) {
        finish_if_drained();
    }
}

// Moves the rank, and those it stands for, from one meter to another, or to none.
void Application::count_in(PhaseMeter Activity::*meter)
{
    Activity *activity = world().activity;
    double ranks = server().copies();
    if (activity && meter_)
        (activity->*meter_).change(now_ns(), -ranks);
    if (activity && meter)
        (activity->*meter).change(now_ns(), ranks);
    meter_ = meter;
}

void Application::block(Phase phase)
{
    phase_ = phase;
    since_ns_ = now_ns();
    dio_client_begin_wait(core());
}

// Returns how long the application was blocked.
uint64_t Application::unblock(Phase phase)
{
    phase_ = phase;
    dio_client_end_wait(core());
    return now_ns() - since_ns_;
}

} // namespace dartio

#include "drivers/direct_writer.hpp"

#include <algorithm>

namespace dartio
{

void DirectWriter::count_in(PhaseMeter Activity::*meter, uint64_t start_ns, uint64_t end_ns) const
{
    if (Activity *activity = job_.world.activity) {
        double ranks = uplink_.copies;
        (activity->*meter).change(start_ns, ranks);
        (activity->*meter).change(end_ns, -ranks);
    }
}

bool DirectWriter::only_computes() const
{
    auto is_due = [this](const Scenario::Output &output) { return step_ % output.every == 0; };
    return step_ < workload().steps && !workload().message_bytes &&
           std::none_of(workload().outputs.begin(), workload().outputs.end(), is_due);
}

// A step without output or messages ends at a known time, and so needs no event.
void DirectWriter::compute()
{
    uint64_t ahead_ns = 0;
    for (;;) {
        uint64_t compute_ns = job_.world.scenario.compute_ns(rank_, ++step_);
        totals_.compute_ns += compute_ns;
        ahead_ns += compute_ns;
        if (!only_computes())
            break;
        uint64_t idle_ns = workload().barrier ? job_.slowest_ns[step_] - compute_ns : 0;
        totals_.communicate_ns += idle_ns;
        count_in(&Activity::communication, now_ns() + ahead_ns, now_ns() + ahead_ns + idle_ns);
        ahead_ns += idle_ns;
        job_.world.progress.step_finished();
    }
    job_.world.events.after(ahead_ns, [this] { communicate(); });
}

void DirectWriter::communicate()
{
    if (!workload().message_bytes)
        return write_from(0);
    since_ns_ = now_ns();
    job_.world.exchange.start(rank_, [this] {
        totals_.communicate_ns += now_ns() - since_ns_;
        count_in(&Activity::communication, since_ns_, now_ns());
        write_from(0);
    });
}

void DirectWriter::write_from(size_t output)
{
    const std::vector<Scenario::Output> &outputs = workload().outputs;
    while (output < outputs.size() && step_ % outputs[output].every != 0)
        output++;
    if (output == outputs.size())
        return join_barrier();
    since_ns_ = now_ns();
    stats_.requests++;
    job_.file_system.write(uplink_, outputs[output].size_bytes, [this, output] {
        uint64_t size_bytes = workload().outputs[output].size_bytes;
        totals_.wait_ns += now_ns() - since_ns_;
        count_in(&Activity::output, since_ns_, now_ns());
        totals_.bytes_written += size_bytes;
        stats_.requests--;
        stats_.bytes_pulled = stats_.bytes_sent = stats_.bytes_delivered += size_bytes;
        stats_.streams_committed++;
        write_from(output + 1);
    });
}

void DirectWriter::join_barrier()
{
    if (!workload().barrier)
        return finish_step();
    since_ns_ = now_ns();
    job_.barrier.arrive([this] {
        totals_.communicate_ns += now_ns() - since_ns_;
        count_in(&Activity::communication, since_ns_, now_ns());
        finish_step();
    });
}

void DirectWriter::finish_step()
{
    job_.world.progress.step_finished();
    if (step_ < workload().steps)
        return compute();
    totals_.finish_ns = now_ns();
    job_.world.clients_finished++;
}

} // namespace dartio

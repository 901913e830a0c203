#include "drivers/backlog.hpp"

#include "network/events.hpp"

#include <algorithm>
#include <cmath>

namespace dartio
{

Backlog::Backlog(const Scenario &scenario) : scenario_(scenario)
{
    for (const Scenario::Output &output : scenario.workload.outputs) {
        if (output.every <= scenario.workload.steps)
            period_steps_ = std::max(period_steps_, output.every);
    }
    files_waiting_.resize(period_steps_ > 0 ? scenario.workload.steps / period_steps_ : 0);
}

void Backlog::note(uint32_t step, const dio_client *client)
{
    if (period_steps_ > 0 && step % period_steps_ == 0)
        files_waiting_[step / period_steps_ - 1] += dio_client_unfinished_streams(client);
}

// One rise is no trend: the first period starts with nothing under way.
bool Backlog::grew_in_every_period() const
{
    return files_waiting_.size() >= 3 &&
           std::adjacent_find(files_waiting_.begin(), files_waiting_.end(),
                              std::greater_equal<>()) == files_waiting_.end();
}

// What the busiest server needs for a step's output, however wide its links are: for its own work,
// for the destination's writes, or for its pool, in which each block holds a buffer from its pull
// to its release. The count of waiting files can miss these, for full client buffers cap it.
double Backlog::least_service_s() const
{
    const Scenario::Platform &platform = scenario_.platform;
    double bytes = scenario_.bytes_per_step(), blocks = scenario_.blocks_per_step();
    const std::optional<Scenario::Codec> &codec = scenario_.operators.codec;
    double pull_s = scenario_.is_local()
                        ? 0
                        : blocks * seconds(platform.block_ns + 2 * platform.latency_ns) +
                              bytes / platform.node_bytes_per_s;
    double send_s = blocks * seconds(platform.send_ns) + bytes / scenario_.payload_bytes_per_s() +
                    bytes / platform.send_bytes_per_s.value_or(INFINITY) +
                    (codec ? bytes / codec->bytes_per_s : 0);
    return scenario_.clients_of(0) *
           std::max({blocks * seconds(platform.block_ns),
                     bytes / platform.storage.write_bytes_per_s.value_or(INFINITY),
                     scenario_.files_per_step() * seconds(platform.storage.metadata_ns),
                     pull_s / scenario_.staging.max_pulls,
                     (pull_s + send_s) / scenario_.staging.buffers});
}

bool Backlog::grows(const Traffic &traffic, double step_s) const
{
    return scenario_.bytes_per_step() > step_s * traffic.client_bytes_per_s ||
           least_service_s() > step_s || grew_in_every_period();
}

} // namespace dartio

#pragma once

#include "machine/traffic.hpp"

namespace dartio
{

// Tells whether a longer run would fall ever further behind.
class Backlog
{
public:
    explicit Backlog(const Scenario &scenario);

    // A client is about to write the outputs of `step`.
    void note(uint32_t step, const dio_client *client);

    // `step_s` is how long a step takes if no client waits.
    bool grows(const Traffic &traffic, double step_s) const;

private:
    double least_service_s() const;
    bool grew_in_every_period() const;

    const Scenario &scenario_;
    uint32_t period_steps_ = 0;           // of the rarest output
    std::vector<uint64_t> files_waiting_; // at the end of each period
};

} // namespace dartio

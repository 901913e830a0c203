#include "network/uplinks.hpp"

#include <algorithm>

namespace dartio
{

Uplinks::Uplinks(const Scenario &scenario, Events &events)
    : events_(events), uplink_bytes_per_s_(scenario.payload_bytes_per_s())
{
    if (scenario.destination_can_bind())
        shared_bytes_per_s_ = scenario.platform.destination_bytes_per_s;
}

void Uplinks::send(uint32_t size_bytes, uint32_t copies, Callback arrived)
{
    if (!shared_bytes_per_s_) {
        events_.after(transfer_ns(size_bytes, uplink_bytes_per_s_), std::move(arrived));
        return;
    }
    catch_up();
    arrivals_.emplace(odometer_bytes_ + size_bytes, Arrival{copies, std::move(arrived)});
    busy_links_ += copies;
    plan_next_arrival();
}

double Uplinks::bytes_per_s() const
{
    return std::min(uplink_bytes_per_s_, *shared_bytes_per_s_ / busy_links_);
}

void Uplinks::catch_up()
{
    double elapsed_s = seconds(events_.now_ns() - odometer_read_ns_);
    odometer_bytes_ = arrivals_.empty() ? 0 : odometer_bytes_ + elapsed_s * bytes_per_s();
    odometer_read_ns_ = events_.now_ns();
}

void Uplinks::plan_next_arrival()
{
    if (arrivals_.empty())
        return;
    double left_bytes = std::max(0.0, arrivals_.begin()->first - odometer_bytes_);
    events_.after(transfer_ns(left_bytes, bytes_per_s()), [this, plan = ++plan_] {
        if (plan == plan_)
            arrive();
    });
}

void Uplinks::arrive()
{
    catch_up();
    auto [copies, arrived] = std::move(arrivals_.begin()->second);
    busy_links_ -= copies;
    arrivals_.erase(arrivals_.begin());
    plan_next_arrival();
    arrived();
}

} // namespace dartio

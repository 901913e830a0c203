#include "network/events.hpp"

#include <cmath>
#include <stdexcept>

namespace dartio
{
namespace
{

// Far enough below 2^64 that the sum of two times cannot wrap.
constexpr double horizon_ns = 100 * 365.25 * 86400 * 1e9;

void check_horizon(double time_ns)
{
    if (time_ns > horizon_ns)
        throw std::runtime_error("the run would take more than 100 simulated years");
}

} // namespace

uint64_t transfer_ns(double bytes, double bytes_per_s)
{
    double time_ns = bytes * 1e9 / bytes_per_s;
    check_horizon(time_ns);
    return static_cast<uint64_t>(std::ceil(time_ns));
}

void Events::after(uint64_t delay_ns, Callback callback)
{
    uint64_t due_ns = now_ns_ + delay_ns;
    check_horizon(static_cast<double>(due_ns));
    if (unused_.empty()) {
        unused_.push_back(static_cast<uint32_t>(events_.size()));
        events_.emplace_back();
    }
    uint32_t index = unused_.back();
    unused_.pop_back();

    auto chain = static_cast<uint32_t>(delay_ns * 0x9e3779b97f4a7c15U >> (64 - chain_bits));
    Event &event = events_[index];
    event = {std::move(callback), due_ns, scheduled_++, chain, none};
    uint32_t &end = chain_ends_[chain];
    if (end != none && events_[end].due_ns <= due_ns)
        events_[end].next = index;
    else
        heap_.push({due_ns, event.order, index});
    end = index;
}

Callback Events::take_first()
{
    uint32_t index = heap_.top().event;
    heap_.pop();
    Event &event = events_[index];
    if (event.next != none)
        heap_.push({events_[event.next].due_ns, events_[event.next].order, event.next});
    else if (chain_ends_[event.chain] == index)
        chain_ends_[event.chain] = none;
    unused_.push_back(index);
    return std::move(event.callback);
}

void Events::run_next_instant()
{
    if (observer_)
        observer_(next_due_ns());
    now_ns_ = next_due_ns();
    while (!empty() && next_due_ns() == now_ns_)
        take_first()();
}

void Events::before_time_advances(std::function<void(uint64_t)> observer)
{
    observer_ = std::move(observer);
}

} // namespace dartio

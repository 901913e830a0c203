#pragma once

#include "machine/core.hpp"

#include <array>
#include <cstdint>
#include <functional>
#include <queue>
#include <vector>

namespace dartio
{

using Callback = std::function<void()>;

// Rounded up, so that nothing moves faster than its rate.
uint64_t transfer_ns(double bytes, double bytes_per_s);

// Simulated time, in the core's whole nanoseconds, and whatever is due at a known time. Events of
// one instant run in the order they were scheduled, as messages need.
//
// Most delays recur (a latency, a block on the uplink), and events of one delay fall due in the
// order they come. They are chained behind each other, and only the first of a chain is in the
// heap.
class Events
{
public:
    Events() { chain_ends_.fill(none); }

    uint64_t now_ns() const { return now_ns_; }
    void after(uint64_t delay_ns, Callback callback);

    bool empty() const { return heap_.empty(); }
    uint64_t next_due_ns() const { return heap_.top().due_ns; }
    void run_next_instant();

    // `observer` gets each new time while the state is still that of the old one.
    void before_time_advances(std::function<void(uint64_t)> observer);

private:
    static constexpr uint32_t none = UINT32_MAX;
    static constexpr int chain_bits = 8;

    struct HeapEntry {
        uint64_t due_ns, order;
        uint32_t event;

        bool operator>(const HeapEntry &other) const
        {
            return due_ns != other.due_ns ? due_ns > other.due_ns : order > other.order;
        }
    };

    struct Event {
        Callback callback;
        uint64_t due_ns, order;
        uint32_t chain, next;
    };

    Callback take_first();

    std::priority_queue<HeapEntry, std::vector<HeapEntry>, std::greater<>> heap_;
    std::vector<Event> events_;
    std::vector<uint32_t> unused_;
    std::array<uint32_t, 1U << chain_bits> chain_ends_{}; // by a hash of the delay
    uint64_t now_ns_ = 0, scheduled_ = 0;
    std::function<void(uint64_t)> observer_;
};

} // namespace dartio

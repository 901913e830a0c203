#pragma once

#include <array>
#include <cstdint>

namespace dartio
{

// How many ranks are in one phase, over time. Partitions run one after another, so changes come in
// any order. The intervals widen as the run grows, so that its length need not be known.
class PhaseMeter
{
public:
    static constexpr uint64_t intervals = 1024;

    // `ranks` enter the phase, or leave it if negative.
    void change(uint64_t time_ns, double ranks);
    void cover(uint64_t time_ns);
    uint64_t interval_ns() const { return interval_ns_; }

    // The time that all ranks have spent in the phase by the end of each interval.
    std::array<double, intervals> totals_ns() const;

private:
    struct Interval {
        double ranks;   // more in the phase at its end than at its start
        double rank_ns; // what those changes add until its end
    };

    uint64_t interval_ns_ = 1000;
    std::array<Interval, intervals> intervals_{};
};

// What the ranks do when they are not computing.
struct Activity {
    PhaseMeter output, communication;
};

} // namespace dartio

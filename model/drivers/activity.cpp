#include "drivers/activity.hpp"

#include <algorithm>

namespace dartio
{

void PhaseMeter::change(uint64_t time_ns, double ranks)
{
    cover(time_ns);
    Interval &interval = intervals_[time_ns / interval_ns_];
    interval.ranks += ranks;
    interval.rank_ns += ranks * static_cast<double>(interval_ns_ - time_ns % interval_ns_);
}

void PhaseMeter::cover(uint64_t time_ns)
{
    for (; time_ns / intervals >= interval_ns_; interval_ns_ *= 2) {
        for (uint64_t i = 0; i < intervals / 2; i++) {
            Interval first = intervals_[2 * i], second = intervals_[2 * i + 1];
            double carried_ns = first.ranks * static_cast<double>(interval_ns_);
            intervals_[i] = {first.ranks + second.ranks,
                             first.rank_ns + carried_ns + second.rank_ns};
        }
        std::fill(intervals_.begin() + intervals / 2, intervals_.end(), Interval{});
    }
}

std::array<double, PhaseMeter::intervals> PhaseMeter::totals_ns() const
{
    std::array<double, intervals> totals_ns;
    double ranks = 0, total_ns = 0;
    for (uint64_t i = 0; i < intervals; i++) {
        total_ns += ranks * static_cast<double>(interval_ns_) + intervals_[i].rank_ns;
        ranks += intervals_[i].ranks;
        totals_ns[i] = total_ns;
    }
    return totals_ns;
}

} // namespace dartio

#pragma once

#include "drivers/workers.hpp"
#include "machine/scenario.hpp"

namespace dartio
{

// The cores on which a local server works: its spare ones, or else those of its node's ranks, one
// each. There the server goes first, and the ranks lose its time in equal shares.
class Processor
{
public:
    Processor(const Scenario &scenario, uint32_t server)
        : cores_(scenario.cores_of(server)),
          sharers_(scenario.ranks_share_cores() ? scenario.clients_of(server) : 0)
    {
    }

    // Returns when the work will be done.
    uint64_t submit(uint64_t work_ns, uint64_t now_ns)
    {
        submitted_ns_ += work_ns;
        return cores_.submit(work_ns, now_ns);
    }

    uint64_t submitted_ns() const { return submitted_ns_; }

    // What a rank would have lost by now, had it never stopped computing.
    uint64_t taken_ns() const { return sharers_ > 0 ? submitted_ns_ / sharers_ : 0; }

private:
    Workers cores_;
    uint32_t sharers_;
    uint64_t submitted_ns_ = 0;
};

} // namespace dartio

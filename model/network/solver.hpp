#pragma once

#include "network/events.hpp"

#include <memory>

namespace simgrid::s4u
{
class Link;
}

namespace dartio
{

// SimGrid, which shares links max-min fairly among the flows that compete for them. It is told only
// of those flows and their links, and its clock runs only while there are some. A process can hold
// only one.
class Solver
{
public:
    using Link = simgrid::s4u::Link;

    virtual ~Solver() = default;
    virtual Link *add_link(double bytes_per_s) = 0;

    // Only from an event that run() runs.
    virtual void start_flow(const std::vector<Link *> &links, uint64_t size_bytes,
                            Callback done) = 0;

    // Returns when no event and no flow is left.
    virtual void run(Events &events) = 0;
};

std::unique_ptr<Solver> make_solver();
} // namespace dartio

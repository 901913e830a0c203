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

    Solver();
    Solver(const Solver &) = delete;
    Solver &operator=(const Solver &) = delete;
    ~Solver();

    Link *add_link(double bytes_per_s);

    // Only from an event that run() runs.
    void start_flow(const std::vector<Link *> &links, uint64_t size_bytes, Callback done);

    // Returns when no event and no flow is left.
    void run(Events &events);

private:
    class Engine;
    std::unique_ptr<Engine> engine_;
};

} // namespace dartio

#pragma once

#include "machine/topology.hpp"
#include "network/events.hpp"

#include <memory>

namespace simgrid::s4u
{
class Link;
}

namespace dartio
{

// SimGrid, which shares links max-min fairly among the flows that compete for them. It is told only
// of those flows, and its clock runs only while there are some. A process can hold only one.
class Solver
{
public:
    using Link = simgrid::s4u::Link;

    virtual ~Solver() = default;

    // Whether SimGrid has loaded a platform file, and so finds the links between two nodes itself.
    virtual bool has_platform() const = 0;
    virtual void check_route(Ends ends) const = 0;

    // Without a file, each flow brings its links.
    virtual Link *add_link(double bytes_per_s) = 0;

    // Only from an event that run() runs.
    virtual void start_flow(Ends ends, uint64_t size_bytes, Callback done) = 0;
    virtual void start_flow(const std::vector<Link *> &links, uint64_t size_bytes,
                            Callback done) = 0;

    // Returns when no event and no flow is left.
    virtual void run(Events &events) = 0;
};

std::unique_ptr<Solver> make_solver(const Scenario &scenario);
} // namespace dartio

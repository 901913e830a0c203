#pragma once

#include "machine/topology.hpp"
#include "network/solver.hpp"

#include <unordered_map>

namespace dartio
{

// Flows on the interconnect. As long as each of its links has room for all its flows at their full
// speed, a flow ends at a known time and is a plain event. When a link runs out of room, its flows
// go to the solver with the bytes they have left. The times are those of solving for every flow.
//
// With a platform file, the links are SimGrid's own, and every flow goes to the solver.
class Network
{
    struct Link;

public:
    struct Route {
        std::vector<Link *> links;
        double bytes_per_s; // of the slowest
        Ends ends;
    };

    Network(Events &events, Solver &solver) : events_(events), solver_(solver) {}

    Route route(const Path &path);

    // The bytes start to move after `delay_ns`. `route` must outlive the flow.
    void transfer(const Route &route, uint64_t size_bytes, uint64_t delay_ns, Callback done);

private:
    struct Link {
        double bytes_per_s = 0, demand_bytes_per_s = 0;
        uint32_t flows = 0;
        std::vector<uint32_t> timed_flows;
        Solver::Link *in_solver = nullptr;

        bool is_contended() const { return flows > 1 && demand_bytes_per_s > bytes_per_s; }
    };

    struct Flow {
        const Route *route = nullptr;
        uint64_t size_bytes = 0, started_ns = 0;
        uint32_t timing = 0; // an event of an earlier timing does nothing
        Callback done;
    };

    void start(uint32_t flow);
    void start_between_hosts(uint32_t flow);
    void start_timing(uint32_t flow);
    void stop_timing(uint32_t flow);
    void hand_to_solver(uint32_t flow);
    void finish(uint32_t flow);
    void report(uint32_t flow);

    Events &events_;
    Solver &solver_;
    std::unordered_map<uint64_t, Link> links_;
    std::vector<Flow> flows_;
    std::vector<uint32_t> unused_flows_;
};

} // namespace dartio

#include "network/network.hpp"

#include <algorithm>
#include <cmath>

namespace dartio
{

Network::Route Network::route(const Path &path)
{
    Route route{{}, INFINITY, ends_of(path)};
    if (solver_.has_platform() && !path.empty())
        solver_.check_route(route.ends);
    route.links.reserve(path.size());
    for (const Hop &hop : path) {
        route.links.emplace_back(&links_[hop.link])->bytes_per_s = hop.bytes_per_s;
        route.bytes_per_s = std::min(route.bytes_per_s, hop.bytes_per_s);
    }
    return route;
}

void Network::transfer(const Route &route, uint64_t size_bytes, uint64_t delay_ns, Callback done)
{
    if (route.links.empty() || size_bytes == 0) {
        events_.after(delay_ns, std::move(done));
        return;
    }
    if (unused_flows_.empty()) {
        unused_flows_.push_back(static_cast<uint32_t>(flows_.size()));
        flows_.emplace_back();
    }
    uint32_t flow = unused_flows_.back();
    unused_flows_.pop_back();
    flows_[flow].route = &route;
    flows_[flow].size_bytes = size_bytes;
    flows_[flow].done = std::move(done);
    events_.after(delay_ns, [this, flow] {
        solver_.has_platform() ? start_between_hosts(flow) : start(flow);
    });
}

void Network::start_between_hosts(uint32_t flow)
{
    solver_.start_flow(flows_[flow].route->ends, flows_[flow].size_bytes,
                       [this, flow] { report(flow); });
}

void Network::start(uint32_t flow)
{
    const Route &route = *flows_[flow].route;
    flows_[flow].started_ns = events_.now_ns();
    bool contended = false;
    for (Link *link : route.links) {
        link->flows++;
        link->demand_bytes_per_s += route.bytes_per_s;
        contended = contended || link->is_contended();
        while (link->is_contended() && !link->timed_flows.empty()) {
            uint32_t rival = link->timed_flows.back();
            stop_timing(rival);
            hand_to_solver(rival);
        }
    }
    if (contended)
        hand_to_solver(flow);
    else
        start_timing(flow);
}

void Network::start_timing(uint32_t flow)
{
    const Route &route = *flows_[flow].route;
    for (Link *link : route.links)
        link->timed_flows.push_back(flow);
    events_.after(transfer_ns(static_cast<double>(flows_[flow].size_bytes), route.bytes_per_s),
                  [this, flow, timing = flows_[flow].timing] {
                      if (timing != flows_[flow].timing)
                          return;
                      stop_timing(flow);
                      finish(flow);
                  });
}

void Network::stop_timing(uint32_t flow)
{
    flows_[flow].timing++;
    for (Link *link : flows_[flow].route->links) {
        std::vector<uint32_t> &timed = link->timed_flows;
        timed.erase(std::find(timed.begin(), timed.end(), flow));
    }
}

void Network::hand_to_solver(uint32_t flow)
{
    const Route &route = *flows_[flow].route;
    std::vector<Solver::Link *> links;
    links.reserve(route.links.size());
    for (Link *link : route.links) {
        if (!link->in_solver)
            link->in_solver = solver_.add_link(link->bytes_per_s);
        links.push_back(link->in_solver);
    }
    double moved_bytes = seconds(events_.now_ns() - flows_[flow].started_ns) * route.bytes_per_s;
    double left_bytes = static_cast<double>(flows_[flow].size_bytes) - moved_bytes;
    solver_.start_flow(links, static_cast<uint64_t>(std::max(1.0, std::round(left_bytes))),
                       [this, flow] { finish(flow); });
}

void Network::finish(uint32_t flow)
{
    const Route &route = *flows_[flow].route;
    for (Link *link : route.links) // an idle link forgets its rounding errors
        link->demand_bytes_per_s =
            --link->flows > 0 ? link->demand_bytes_per_s - route.bytes_per_s : 0;
    report(flow);
}

void Network::report(uint32_t flow)
{
    Callback done = std::move(flows_[flow].done);
    unused_flows_.push_back(flow);
    done();
}

} // namespace dartio

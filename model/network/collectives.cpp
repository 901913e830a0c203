#include "network/collectives.hpp"

namespace dartio
{

void Barrier::arrive(Callback released)
{
    waiting_.push_back(std::move(released));
    if (waiting_.size() < ranks_)
        return;
    for (Callback &release : waiting_)
        events_.after(0, std::move(release));
    waiting_.clear();
}

Shift::Shift(const Scenario &scenario, const Topology &topology, Network &network, Axis axis)
    : scenario_(scenario), network_(network), axis_(axis), members_(scenario.clients)
{
    for (uint32_t rank = 0; rank < members_.size(); rank++)
        members_[rank].to_next = network.route(topology.path_between(rank, next(rank)));
}

uint32_t Shift::moved(uint32_t rank, uint32_t places) const
{
    uint32_t place = rank / axis_.stride % axis_.extent;
    return rank - place * axis_.stride + (place + places) % axis_.extent * axis_.stride;
}

void Shift::exchange(uint32_t rank, Callback done)
{
    members_[rank].done = std::move(done);
    members_[rank].messages_left = 2;
    post_end(moved(rank, axis_.extent - axis_.places));
    post_end(rank);
}

void Shift::post_end(uint32_t sender)
{
    Member &member = members_[sender];
    if (++member.ends_ready < 2)
        return;
    member.ends_ready = 0;
    network_.transfer(member.to_next, *scenario_.workload.message_bytes,
                      scenario_.platform.latency_ns, [this, sender] {
                          count_arrival(sender);
                          count_arrival(next(sender));
                      });
}

void Shift::count_arrival(uint32_t rank)
{
    if (--members_[rank].messages_left > 0)
        return;
    Callback done = std::move(members_[rank].done);
    done();
}

Exchange::Exchange(const Scenario &scenario, const Topology &topology, Network &network)
{
    const Scenario::Workload &workload = scenario.workload;
    if (!workload.message_bytes)
        return;
    if (workload.halo_grid.empty())
        shifts_.emplace_back(scenario, topology, network, Shift::Axis{1, scenario.clients, 1});
    uint32_t stride = 1;
    for (uint32_t extent : workload.halo_grid) {
        for (uint32_t places : {1U, extent - 1})
            shifts_.emplace_back(scenario, topology, network, Shift::Axis{stride, extent, places});
        stride *= extent;
    }
}

void Exchange::continue_at(size_t shift, uint32_t rank, Callback done)
{
    if (shift + 1 == shifts_.size())
        return shifts_[shift].exchange(rank, std::move(done));
    shifts_[shift].exchange(
        rank, [this, shift, rank, done = std::move(done)] { continue_at(shift + 1, rank, done); });
}

} // namespace dartio

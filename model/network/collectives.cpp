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

Ring::Ring(const Scenario &scenario, const Topology &topology, Network &network)
    : scenario_(scenario), network_(network),
      members_(scenario.workload.ring_bytes ? scenario.clients : 0)
{
    for (uint32_t rank = 0; rank < members_.size(); rank++)
        members_[rank].to_next = network.route(topology.path_between(rank, next(rank)));
}

void Ring::exchange(uint32_t rank, Callback done)
{
    members_[rank].done = std::move(done);
    members_[rank].messages_left = 2;
    post_end(rank > 0 ? rank - 1 : scenario_.clients - 1);
    post_end(rank);
}

void Ring::post_end(uint32_t sender)
{
    Member &member = members_[sender];
    if (++member.ends_ready < 2)
        return;
    member.ends_ready = 0;
    network_.transfer(member.to_next, *scenario_.workload.ring_bytes, scenario_.platform.latency_ns,
                      [this, sender] {
                          count_arrival(sender);
                          count_arrival(next(sender));
                      });
}

void Ring::count_arrival(uint32_t rank)
{
    if (--members_[rank].messages_left > 0)
        return;
    Callback done = std::move(members_[rank].done);
    done();
}

} // namespace dartio

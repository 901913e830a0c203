// How the application's ranks wait for each other.
#pragma once

#include "network/network.hpp"

#include <deque>

namespace dartio
{

class Barrier
{
public:
    Barrier(Events &events, uint64_t ranks) : events_(events), ranks_(ranks) {}

    void arrive(Callback released);

private:
    Events &events_;
    uint64_t ranks_;
    std::vector<Callback> waiting_;
};

// Each rank sends to the next and receives from the one before, as with MPI_Sendrecv: a message
// moves once both its ends have come, and a rank goes on once both its messages have arrived.
class Shift
{
public:
    // One periodic dimension of a grid of ranks. The next rank is `places` further along it.
    struct Axis {
        uint32_t stride, extent, places;
    };

    Shift(const Scenario &scenario, const Topology &topology, Network &network, Axis axis);

    void exchange(uint32_t rank, Callback done);

private:
    struct Member {
        Network::Route to_next;
        Callback done;
        uint8_t ends_ready = 0; // of the message to the next
        uint8_t messages_left = 0;
    };

    uint32_t moved(uint32_t rank, uint32_t places) const;
    uint32_t next(uint32_t rank) const { return moved(rank, axis_.places); }
    void post_end(uint32_t sender);
    void count_arrival(uint32_t rank);

    const Scenario &scenario_;
    Network &network_;
    Axis axis_;
    std::vector<Member> members_;
};

// A step's messages. A ring is one shift. A halo is two along each dimension, one after another.
class Exchange
{
public:
    Exchange(const Scenario &scenario, const Topology &topology, Network &network);

    void start(uint32_t rank, Callback done) { continue_at(0, rank, std::move(done)); }

private:
    void continue_at(size_t shift, uint32_t rank, Callback done);

    std::deque<Shift> shifts_; // flows point at their routes
};

} // namespace dartio

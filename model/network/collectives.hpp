// How the application's ranks wait for each other.
#pragma once

#include "network/network.hpp"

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
class Ring
{
public:
    Ring(const Scenario &scenario, const Topology &topology, Network &network);

    void exchange(uint32_t rank, Callback done);

private:
    struct Member {
        Network::Route to_next;
        Callback done;
        uint8_t ends_ready = 0; // of the message to the next
        uint8_t messages_left = 0;
    };

    uint32_t next(uint32_t rank) const { return rank + 1 < scenario_.clients ? rank + 1 : 0; }
    void post_end(uint32_t sender);
    void count_arrival(uint32_t rank);

    const Scenario &scenario_;
    Network &network_;
    std::vector<Member> members_;
};

} // namespace dartio

#pragma once

#include "machine/scenario.hpp"
#include "network/events.hpp"

#include <map>

namespace dartio
{

// The servers' links to the destination, each of which carries one block at a time.
//
// They are all alike and share nothing but the destination's bandwidth, so every busy link moves at
// min(uplink, destination / busy links). That is what SimGrid's solver would find, at a cost that
// grows with the number of servers.
class Uplinks
{
public:
    Uplinks(const Scenario &scenario, Events &events);

    // The block goes over `copies` links at once. Its size is that before any encoding.
    void send(uint32_t size_bytes, uint32_t copies, Callback arrived);

private:
    struct Arrival {
        uint32_t copies;
        Callback arrived;
    };

    double bytes_per_s() const;
    void catch_up();
    void plan_next_arrival();
    void arrive();

    Events &events_;
    double uplink_bytes_per_s_;
    std::optional<double> shared_bytes_per_s_; // only if the links together can exceed it

    // Since all move alike, one odometer serves them: a block arrives at a reading known up front.
    double odometer_bytes_ = 0;
    uint64_t odometer_read_ns_ = 0;
    std::multimap<double, Arrival> arrivals_;
    uint32_t busy_links_ = 0;
    uint64_t plan_ = 0; // an event of an earlier plan does nothing
};

} // namespace dartio

#pragma once

#include "machine/scenario.hpp"
#include "network/events.hpp"

#include <map>

namespace dartio
{

// The destination as ranks see it that call it themselves. The files on one uplink share it
// equally, and the busy uplinks share the destination equally.
//
// Equal shares need no blocks. Every busy uplink moves at one rate, so one odometer counts what
// each has carried, and each has another for what it has given to each of its files. A file ends at
// a reading that is known when it starts.
class FileSystem
{
public:
    struct Rates {
        double uplink_bytes_per_s, shared_bytes_per_s;
    };

    struct Uplink {
        uint32_t copies = 1;                   // of it, that are busy whenever it is
        std::multimap<double, Callback> files; // by the reading of `each_bytes` at which they end
        double each_bytes = 0;
        double read_at_bytes = 0; // the common odometer, when that was last brought up to date
        uint64_t read_at_ns = 0, busy_ns = 0, metadata_free_ns = 0;
        std::multimap<double, Uplink *>::iterator place; // among the busy ones

        uint64_t busy_ns_at(uint64_t time_ns) const
        {
            return busy_ns + (files.empty() ? 0 : time_ns - read_at_ns);
        }
    };

    FileSystem(Events &events, const Scenario::Platform &platform, Rates rates)
        : events_(events), platform_(platform), rates_(rates)
    {
    }

    // Creates, writes, syncs and closes a file. `uplink` must stay where it is meanwhile.
    void write(Uplink &uplink, uint64_t size_bytes, Callback durable);
    void read(Uplink &uplink, uint64_t size_bytes, Callback arrived);

private:
    void transfer(Uplink &uplink, uint64_t size_bytes, Callback done);
    uint64_t round_trip_ns() const;
    double bytes_per_s() const;
    void take_out(Uplink &uplink);
    void put_back(Uplink &uplink);
    void finish_next();

    Events &events_;
    const Scenario::Platform &platform_;
    Rates rates_;
    double odometer_bytes_ = 0;
    uint64_t odometer_read_ns_ = 0;
    std::multimap<double, Uplink *> busy_; // by the reading at which their next file ends
    uint64_t busy_copies_ = 0;
    uint64_t plan_ = 0; // an event of an earlier plan does nothing
};

} // namespace dartio

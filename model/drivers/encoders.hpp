#pragma once

#include "machine/scenario.hpp"
#include "network/events.hpp"

namespace dartio
{

// One server's workers. Each block goes to the first that is free, in the order of the link.
class Encoders
{
public:
    explicit Encoders(const Scenario::Codec &codec) : bytes_per_s_(codec.bytes_per_s)
    {
        for (uint32_t worker = 0; worker < codec.workers; worker++)
            free_ns_.push(0);
    }

    // Returns when the block will be encoded.
    uint64_t submit(uint32_t size_bytes, uint64_t now_ns)
    {
        uint64_t done_ns = dio_max(free_ns_.top(), now_ns) + transfer_ns(size_bytes, bytes_per_s_);
        free_ns_.pop();
        free_ns_.push(done_ns);
        return done_ns;
    }

private:
    double bytes_per_s_;
    std::priority_queue<uint64_t, std::vector<uint64_t>, std::greater<>> free_ns_;
};

} // namespace dartio

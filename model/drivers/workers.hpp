#pragma once

#include "network/events.hpp"

namespace dartio
{

// Threads or cores that are all alike. Each piece of work goes to the first that is free.
class Workers
{
public:
    explicit Workers(uint32_t count)
    {
        for (uint32_t worker = 0; worker < count; worker++)
            free_ns_.push(0);
    }

    // Returns when the work will be done.
    uint64_t submit(uint64_t work_ns, uint64_t now_ns)
    {
        uint64_t done_ns = dio_max(free_ns_.top(), now_ns) + work_ns;
        free_ns_.pop();
        free_ns_.push(done_ns);
        return done_ns;
    }

private:
    std::priority_queue<uint64_t, std::vector<uint64_t>, std::greater<>> free_ns_;
};

} // namespace dartio

#pragma once

#include <cstdint>
#include <iostream>

namespace dartio
{

// Prints "step K" once the clients have finished K steps on average. They may be simulated one
// group after another, so the slowest would tell nothing.
class Progress
{
public:
    Progress(uint64_t clients, bool shown) : clients_(clients), left_(clients), shown_(shown) {}

    void step_finished()
    {
        if (!shown_ || --left_ > 0)
            return;
        left_ = clients_;
        std::cout << "step " << ++steps_ << std::endl;
    }

private:
    uint64_t clients_, left_, steps_ = 0;
    bool shown_;
};

} // namespace dartio

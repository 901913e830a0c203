#pragma once

#include "machine/core.hpp"

#include <vector>

namespace dartio
{

// Control messages that travel together. They are kept in the wire format, which owns its text and
// takes less than half the room of a dio_message: a million may be under way at once.
class MessageBatch
{
public:
    void add(const dio_message &message)
    {
        uint8_t frame[DIO_FRAME_MAX_BYTES];
        frames_.insert(frames_.end(), frame, frame + dio_wire_encode(&message, frame));
    }

    void seal() { frames_.shrink_to_fit(); }
    bool empty() const { return frames_.empty(); }

    template <class Reader> void unpack(Reader read) const
    {
        for (size_t start = 0; start < frames_.size();) {
            dio_message message;
            int frame_bytes = dio_wire_decode(&frames_[start], frames_.size() - start, &message);
            expect_success(frame_bytes, "a message cannot be decoded");
            read(message);
            start += static_cast<size_t>(frame_bytes);
        }
    }

private:
    std::vector<uint8_t> frames_;
};

} // namespace dartio

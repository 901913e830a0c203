#pragma once

#include "drivers/destination.hpp"
#include "drivers/message_batch.hpp"
#include "drivers/world.hpp"

#include <deque>

namespace dartio
{

class Client;

// Drives the core's server: pulls and pushes are flows on the network, and the blocks that it
// sends or fetches queue up on the uplink. A local server maps its clients' memory instead, and
// its work takes processor time.
class StagingServer
{
public:
    // It loads the destination as `copies` servers would.
    StagingServer(World &world, uint32_t number, uint32_t copies);

    dio_peer *admit(Client &client, const dio_join &join);
    void receive(dio_peer *peer, const MessageBatch &batch);

    // `time_ns` is from now up to the next event.
    dio_server_stats stats_at(uint64_t time_ns) const;
    uint32_t copies() const { return copies_; }
    const Destination &destination() const { return destination_; }
    uint64_t processor_ns() const { return processor_ ? processor_->submitted_ns() : 0; }
    uint64_t taken_ns() const { return processor_ ? processor_->taken_ns() : 0; }

private:
    // A message on the uplink. An extent's block comes from `slot`, and a fetch's goes there.
    struct Outgoing {
        dio_message message;
        std::string text;
        dio_slot_ref slot;
        uint64_t encoded_ns; // it cannot leave before
    };

    template <class Work> void after(uint64_t delay_ns, Work work);
    void hear_destination();
    void act();
    void perform(const dio_server_action &action);
    void arm_timer();
    bool poll_destination();
    void transfer(const Client &client, uint32_t size_bytes, dio_slot_ref slot);
    void transfer_in_place(const dio_server_action &action);
    uint64_t encode(uint32_t size_bytes);
    void tell(Client &client, const dio_message &message);
    void forward(const dio_message &message, dio_slot_ref slot);
    bool receiver_is_full() const;
    void feed_uplink();
    void deliver_first();
    void release(dio_slot_ref slot, uint32_t size_bytes);
    void finish_send();

    World &world_;
    uint32_t copies_;
    uint64_t timer_ns_ = DIO_NEVER;
    uint64_t idle_ns_ = 0; // when its work on the blocks so far ends
    uint64_t bytes_sent_ = 0;
    bool is_held_back_ = false; // the uplink waits for the receiver to write a block
    Owned<dio_server> core_;
    std::unique_ptr<Processor> processor_; // a local server's
    Destination destination_;
    std::optional<Workers> encoders_;
    std::deque<Outgoing> uplink_; // unless empty, its first is a block on its way, or waiting
};

} // namespace dartio

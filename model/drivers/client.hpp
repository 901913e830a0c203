#pragma once

#include "drivers/message_batch.hpp"
#include "drivers/world.hpp"

namespace dartio
{

class StagingServer;

// The core's client and its connection to a server: what libdartio does behind a rank's back.
class Client
{
public:
    Client(const Client &) = delete;
    Client &operator=(const Client &) = delete;
    virtual ~Client() = default;

    void receive(const MessageBatch &batch);

    uint32_t rank() const { return rank_; }
    const Network::Route &block_route() const { return block_route_; }

protected:
    // Its blocks take `block_path`, to the server or from it.
    Client(World &world, StagingServer &server, uint32_t rank, const Path &block_path);

    void act();
    void destroy_core() { core_.reset(); }
    uint64_t now_ns() const { return world_.events.now_ns(); }
    uint64_t copy_ns(uint64_t size_bytes) const;
    uint64_t commit_lag_max_ns() const { return commit_lag_max_ns_; }

    World &world() const { return world_; }
    const StagingServer &server() const { return server_; }
    dio_client *core() const { return core_.get(); }

private:
    // The server has spoken, so whatever the rank waits for may have happened.
    virtual void wake() = 0;

    void record(const dio_outcome &outcome);

    World &world_;
    StagingServer &server_;
    Owned<dio_client> core_;
    dio_peer *peer_;
    uint32_t rank_;
    Network::Route block_route_;
    uint64_t commit_lag_max_ns_ = 0;
};

} // namespace dartio

#include "drivers/client.hpp"

#include "drivers/staging_server.hpp"

namespace dartio
{
namespace
{

dio_client *create_core(const Scenario &scenario, uint32_t rank)
{
    dio_client_config config{}; // with no timeout
    config.id = rank;
    config.buffer_bytes = scenario.staging.client_buffer_bytes;
    config.ack_mode = scenario.staging.ack_mode;
    config.withheld_requests = DIO_REQUEST_WINDOW - scenario.in_merged_blocks(DIO_REQUEST_WINDOW);
    config.rank = rank;
    config.ranks = scenario.clients;
    dio_client *core = allocated(dio_client_create(&config));
    if (scenario.is_local()) {
        dio_in_place_config in_place{}; // nothing is lent, and no client dies
        in_place.alignment_bytes = DIO_DIRECT_IO_ALIGNMENT_BYTES;
        dio_client_serve_in_place(core, &in_place);
    }
    return core;
}

dio_join join_request(const Scenario &scenario, uint32_t rank)
{
    dio_join join{};
    join.rank = rank;
    join.ack_mode = static_cast<uint8_t>(scenario.staging.ack_mode);
    return join;
}

} // namespace

Client::Client(World &world, StagingServer &server, uint32_t rank, const Path &block_path)
    : world_(world), server_(server), core_(create_core(world.scenario, rank)),
      peer_(server.admit(*this, join_request(world.scenario, rank))), rank_(rank),
      block_route_(world.network.route(block_path))
{
    dio_client_connected(core_.get(), world.scenario.staging.block_bytes, now_ns());
}

uint64_t Client::copy_ns(uint64_t size_bytes) const
{
    return transfer_ns(static_cast<double>(size_bytes), world_.scenario.platform.copy_bytes_per_s);
}

void Client::receive(const MessageBatch &batch)
{
    batch.unpack([this](const dio_message &message) {
        expect_success(dio_client_receive(core_.get(), &message, now_ns()),
                       "a client refused its server's message");
    });
    act();
    wake();
}

// The progress thread's work. Its processor time counts as part of a local server's.
void Client::act()
{
    MessageBatch batch;
    dio_client_action action;
    while (dio_client_next_action(core_.get(), &action, now_ns())) {
        if (action.type == DIO_CLIENT_SEND)
            batch.add(action.message);
        else if (action.type == DIO_CLIENT_FINISHED)
            record(action.outcome);
        else
            throw std::logic_error("a client asked for something that the model does not have");
    }
    if (batch.empty())
        return;
    batch.seal();
    world_.events.after(world_.scenario.platform.latency_ns,
                        [this, batch = std::move(batch)] { server_.receive(peer_, batch); });
}

void Client::record(const dio_outcome &outcome)
{
    if (outcome.error)
        throw std::runtime_error(std::string(outcome.name) + " failed: " + outcome.reason);
    commit_lag_max_ns_ = dio_max(commit_lag_max_ns_, outcome.commit_lag_ns);
}

} // namespace dartio

#include "drivers/staging_server.hpp"

#include "drivers/client.hpp"

#include <algorithm>
#include <utility>

namespace dartio
{
namespace
{

constexpr uint32_t only_uplink = 0;

// That of `dartio-server --to`.
dio_server *create_core(const Scenario::Staging &staging)
{
    dio_server_config config{};
    config.buffers = staging.buffers;
    config.block_bytes = staging.block_bytes;
    config.throttle = {staging.max_pulls, staging.phase_aware, staging.max_defer_ns};
    config.policy = staging.policy;
    config.uplinks = 1;
    config.link_min_bytes = DIO_LINK_MIN_BYTES;
    config.uplink_streams[only_uplink] = staging.streams;
    config.uplink_names[only_uplink] = "the destination";
    config.faultless = true;
    return allocated(dio_server_create(&config));
}

} // namespace

StagingServer::StagingServer(World &world, uint32_t number, uint32_t copies)
    : world_(world), copies_(copies), core_(create_core(world.scenario.staging)),
      processor_(world.scenario.is_local() ? std::make_unique<Processor>(world.scenario, number)
                                           : nullptr),
      destination_(world.events, world.scenario, world.derived, processor_.get(),
                   [this] { hear_destination(); })
{
    dio_server_uplink_up(core_.get(), only_uplink, world_.events.now_ns());
    if (const std::optional<Scenario::Codec> &codec = world.scenario.operators.codec) {
        encoders_.emplace(codec->workers);
        dio_server_set_encoders(core_.get(), only_uplink, codec->workers);
    }
}

// With no delay the work is done at once, and acting on it is left to the caller.
template <class Work> void StagingServer::after(uint64_t delay_ns, Work work)
{
    if (delay_ns == 0)
        return work();
    world_.events.after(delay_ns, [this, work = std::move(work)]() mutable {
        work();
        act();
    });
}

dio_peer *StagingServer::admit(Client &client, const dio_join &join)
{
    return allocated(dio_server_add_peer(core_.get(), &join, &client));
}

void StagingServer::receive(dio_peer *peer, const MessageBatch &batch)
{
    batch.unpack([&](const dio_message &message) {
        expect_success(dio_server_receive(core_.get(), peer, &message, world_.events.now_ns()),
                       "a server refused a client's message");
    });
    act();
}

dio_server_stats StagingServer::stats_at(uint64_t time_ns) const
{
    return dio_server_read_stats(core_.get(), time_ns);
}

void StagingServer::hear_destination()
{
    if (std::exchange(is_held_back_, false))
        feed_uplink();
    act();
}

void StagingServer::act()
{
    dio_server_action action;
    do {
        while (dio_server_next_action(core_.get(), &action, world_.events.now_ns()))
            perform(action);
    } while (poll_destination());
    arm_timer();
}

// A timer that comes too early does no harm, so none is ever cancelled.
void StagingServer::arm_timer()
{
    uint64_t deadline_ns = dio_server_deadline_ns(core_.get());
    if (deadline_ns >= timer_ns_)
        return;
    timer_ns_ = deadline_ns;
    uint64_t delay_ns = deadline_ns - dio_min(deadline_ns, world_.events.now_ns());
    world_.events.after(delay_ns, [this, deadline_ns] {
        if (deadline_ns != timer_ns_)
            return;
        timer_ns_ = DIO_NEVER;
        dio_server_tick(core_.get(), world_.events.now_ns());
        act();
    });
}

void StagingServer::perform(const dio_server_action &action)
{
    switch (action.type) {
    case DIO_SERVER_PULL:
    case DIO_SERVER_PUSH:
        if (world_.scenario.is_local())
            transfer_in_place(action);
        else
            transfer(*static_cast<Client *>(action.user), action.message.extent.length,
                     action.slot);
        break;
    case DIO_SERVER_FORWARD:
        forward(action.message, action.slot);
        break;
    case DIO_SERVER_TELL:
        tell(*static_cast<Client *>(action.user), action.message);
        break;
    default:
        throw std::logic_error("a server began to recover from a fault, and the model has none");
    }
}

// Returns whether the core has heard anything already.
bool StagingServer::poll_destination()
{
    uint64_t latency_ns = world_.scenario.platform.uplink_latency_ns;
    bool heard = false;
    for (dio_message reply; destination_.next_reply(reply);) {
        heard = latency_ns == 0;
        after(latency_ns, [this, reply] { // its text is a constant
            dio_server_uplink_receive(core_.get(), only_uplink, &reply, world_.events.now_ns());
        });
    }
    return heard;
}

// The server's work on the block, one at a time, and then an RMA: a round trip and a flow.
void StagingServer::transfer(const Client &client, uint32_t size_bytes, dio_slot_ref slot)
{
    const Scenario::Platform &platform = world_.scenario.platform;
    uint64_t blocks = world_.scenario.blocks_in(size_bytes);
    idle_ns_ = dio_max(idle_ns_, world_.events.now_ns()) + blocks * platform.block_ns;
    uint64_t delay_ns = idle_ns_ - world_.events.now_ns() + blocks * 2 * platform.latency_ns;
    world_.network.transfer(client.block_route(), size_bytes, delay_ns, [this, slot] {
        dio_server_pull_done(core_.get(), slot, true, world_.events.now_ns());
        act();
    });
}

// A pull only notes where the block lies. A push copies it there, one at a time.
void StagingServer::transfer_in_place(const dio_server_action &action)
{
    uint64_t now_ns = world_.events.now_ns(), delay_ns = 0;
    if (action.type == DIO_SERVER_PUSH) {
        idle_ns_ =
            dio_max(idle_ns_, now_ns) +
            transfer_ns(action.message.extent.length, world_.scenario.platform.copy_bytes_per_s);
        delay_ns = idle_ns_ - now_ns;
    }
    after(delay_ns, [this, slot = action.slot] {
        dio_server_pull_done(core_.get(), slot, true, world_.events.now_ns());
    });
}

// Returns when the block can leave. A local server's worker needs one of its cores too.
uint64_t StagingServer::encode(uint32_t size_bytes)
{
    const std::optional<Scenario::Codec> &codec = world_.scenario.operators.codec;
    if (!codec || !encoders_)
        return 0;
    uint64_t work_ns = transfer_ns(size_bytes, codec->bytes_per_s), now_ns = world_.events.now_ns();
    return dio_max(encoders_->submit(work_ns, now_ns),
                   processor_ ? processor_->submit(work_ns, now_ns) : 0);
}

void StagingServer::tell(Client &client, const dio_message &message)
{
    MessageBatch batch;
    batch.add(message);
    world_.events.after(world_.scenario.platform.latency_ns,
                        [&client, batch = std::move(batch)] { client.receive(batch); });
}

void StagingServer::forward(const dio_message &message, dio_slot_ref slot)
{
    uint64_t encoded_ns = message.type == DIO_EXTENT ? encode(message.extent.length) : 0;
    uplink_.push_back({message, message.text ? message.text : "", slot, encoded_ns});
    if (uplink_.size() == 1)
        feed_uplink();
}

// A receiver stops reading when it is so far ahead of its disk. The path holds more besides.
bool StagingServer::receiver_is_full() const
{
    const Scenario &scenario = world_.scenario;
    if (!scenario.platform.storage.write_bytes_per_s && !processor_)
        return false;
    uint64_t block_bytes = scenario.staging.block_bytes;
    uint64_t blocks =
        std::clamp<uint64_t>(DIO_LINK_UNWRITTEN_MAX_BYTES / block_bytes,
                             DIO_LINK_UNWRITTEN_BLOCKS_MIN, DIO_LINK_UNWRITTEN_BLOCKS_MAX);
    double path_bytes =
        seconds(scenario.platform.uplink_latency_ns) * scenario.payload_bytes_per_s();
    return static_cast<double>(bytes_sent_ - destination_.bytes_stored()) >=
           static_cast<double>(blocks * block_bytes) + path_bytes;
}

// Messages without a block take no time, but keep their place in line. A fetched block is charged
// before its request travels rather than after, which comes to the same.
void StagingServer::feed_uplink()
{
    while (!uplink_.empty() && dio_block_length(&uplink_.front().message) == 0)
        deliver_first();
    if (uplink_.empty())
        return;
    uint64_t now_ns = world_.events.now_ns(), encoded_ns = uplink_.front().encoded_ns;
    if (receiver_is_full())
        is_held_back_ = true;
    else if (encoded_ns > now_ns)
        world_.events.after(encoded_ns - now_ns, [this] { feed_uplink(); });
    else
        world_.uplinks.send(dio_block_length(&uplink_.front().message), copies_,
                            [this] { finish_send(); });
}

// The link is free for the next message while this one is still on its way.
void StagingServer::deliver_first()
{
    after(world_.scenario.platform.uplink_latency_ns,
          [this, first = std::move(uplink_.front())]() mutable {
              first.message.text = first.text.c_str();
              destination_.receive(first.message);
          });
    uplink_.pop_front();
}

// The link goes on to its next block meanwhile, but the core hands it no other in this one's place.
void StagingServer::release(dio_slot_ref slot, uint32_t size_bytes)
{
    const Scenario::Platform &platform = world_.scenario.platform;
    uint64_t delay_ns = world_.scenario.blocks_in(size_bytes) * platform.send_ns;
    if (platform.send_bytes_per_s)
        delay_ns += transfer_ns(size_bytes, *platform.send_bytes_per_s);
    after(delay_ns,
          [this, slot] { dio_server_send_done(core_.get(), slot, world_.events.now_ns()); });
}

void StagingServer::finish_send()
{
    if (const Outgoing &sent = uplink_.front(); sent.message.type == DIO_EXTENT) {
        bytes_sent_ += sent.message.extent.length;
        release(sent.slot, sent.message.extent.length);
    }
    deliver_first();
    feed_uplink();
    act();
}

} // namespace dartio

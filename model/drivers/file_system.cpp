#include "drivers/file_system.hpp"

#include <algorithm>

namespace dartio
{

void FileSystem::write(Uplink &uplink, uint64_t size_bytes, Callback durable)
{
    transfer(uplink, size_bytes, [this, &uplink, durable = std::move(durable)] {
        const Scenario::Storage &storage = platform_.storage;
        uint64_t now_ns = events_.now_ns();
        uplink.metadata_free_ns = dio_max(uplink.metadata_free_ns, now_ns) +
                                  storage.sync_per_file_ns + storage.metadata_ns;
        events_.after(uplink.metadata_free_ns - now_ns + storage.sync_ns + round_trip_ns(),
                      durable);
    });
}

void FileSystem::read(Uplink &uplink, uint64_t size_bytes, Callback arrived)
{
    transfer(uplink, size_bytes,
             [this, arrived = std::move(arrived)] { events_.after(round_trip_ns(), arrived); });
}

uint64_t FileSystem::round_trip_ns() const
{
    return 2 * (platform_.latency_ns + platform_.uplink_latency_ns);
}

double FileSystem::bytes_per_s() const
{
    return std::min(rates_.uplink_bytes_per_s,
                    rates_.shared_bytes_per_s / static_cast<double>(busy_copies_));
}

void FileSystem::transfer(Uplink &uplink, uint64_t size_bytes, Callback done)
{
    take_out(uplink);
    uplink.files.emplace(uplink.each_bytes + static_cast<double>(size_bytes), std::move(done));
    put_back(uplink);
}

// Brings both odometers up to date, so that the uplink's files can change.
void FileSystem::take_out(Uplink &uplink)
{
    uint64_t now_ns = events_.now_ns();
    odometer_bytes_ =
        busy_.empty() ? 0 : odometer_bytes_ + seconds(now_ns - odometer_read_ns_) * bytes_per_s();
    odometer_read_ns_ = now_ns;
    if (uplink.files.empty()) {
        uplink.each_bytes = 0;
        return;
    }
    uplink.each_bytes +=
        (odometer_bytes_ - uplink.read_at_bytes) / static_cast<double>(uplink.files.size());
    uplink.busy_ns += now_ns - uplink.read_at_ns;
    busy_.erase(uplink.place);
    busy_copies_ -= uplink.copies;
}

void FileSystem::put_back(Uplink &uplink)
{
    if (!uplink.files.empty()) {
        double left_bytes = (uplink.files.begin()->first - uplink.each_bytes) *
                            static_cast<double>(uplink.files.size());
        uplink.read_at_bytes = odometer_bytes_;
        uplink.read_at_ns = events_.now_ns();
        uplink.place = busy_.emplace(odometer_bytes_ + left_bytes, &uplink);
        busy_copies_ += uplink.copies;
    }
    if (busy_.empty())
        return;
    double left_bytes = std::max(0.0, busy_.begin()->first - odometer_bytes_);
    events_.after(transfer_ns(left_bytes, bytes_per_s()), [this, plan = ++plan_] {
        if (plan == plan_)
            finish_next();
    });
}

void FileSystem::finish_next()
{
    Uplink &uplink = *busy_.begin()->second;
    take_out(uplink);
    auto file = uplink.files.extract(uplink.files.begin());
    put_back(uplink);
    file.mapped()();
}

} // namespace dartio

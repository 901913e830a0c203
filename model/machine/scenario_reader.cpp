#include "machine/scenario.hpp"

#include <nlohmann/json.hpp>

#include <cmath>
#include <fstream>
#include <set>

namespace dartio
{
namespace
{

using nlohmann::json;

constexpr uint64_t clients_max = 100'000'000;
constexpr uint64_t nodes_max = 2 * clients_max;
constexpr uint64_t steps_max = 10'000'000;
constexpr uint64_t buffer_max_bytes = uint64_t{1} << 50;
constexpr double duration_max_s = 1e9;

// One JSON object. A key that is asked for is required, and finish() refuses the others.
class Section
{
public:
    Section(const json &object, std::string path) : object_(object), path_(std::move(path))
    {
        if (!object.is_object())
            throw InputError((path_.empty() ? "the input" : path_) + " must be an object");
    }

    [[noreturn]] void refuse(const std::string &key, const std::string &complaint) const
    {
        throw InputError(path_of(key) + " " + complaint);
    }

    bool has(const std::string &key) const { return object_.contains(key); }

    const json &value(const std::string &key)
    {
        if (!has(key))
            refuse(key, "is missing");
        keys_read_.insert(key);
        return object_[key];
    }

    Section section(const std::string &key) { return {value(key), path_of(key)}; }

    std::vector<Section> list(const std::string &key)
    {
        if (!value(key).is_array())
            refuse(key, "must be a list");
        std::vector<Section> items;
        for (const json &item : value(key))
            items.emplace_back(item, path_of(key) + "[" + std::to_string(items.size()) + "]");
        return items;
    }

    template <class Whole> Whole whole(const std::string &key, uint64_t least, uint64_t most)
    {
        const json &number = value(key);
        if (!number.is_number_unsigned() || number.get<uint64_t>() < least ||
            number.get<uint64_t>() > most)
            refuse(key, "must be a whole number from " + std::to_string(least) + " to " +
                            std::to_string(most));
        return number.get<Whole>();
    }

    double real(const std::string &key, double least, double most)
    {
        const json &number = value(key);
        if (!number.is_number() || number.get<double>() < least || number.get<double>() > most)
            refuse(key, "must be a number from " + json(least).dump() + " to " + json(most).dump());
        return number.get<double>();
    }

    double rate(const std::string &key) { return real(key, 1, 1e18); }

    std::optional<double> optional_rate(const std::string &key)
    {
        return value(key).is_null() ? std::nullopt : std::optional(rate(key));
    }

    std::optional<double> rate_if_given(const std::string &key)
    {
        return has(key) ? optional_rate(key) : std::nullopt;
    }

    bool flag(const std::string &key)
    {
        if (!value(key).is_boolean())
            refuse(key, "must be true or false");
        return value(key).get<bool>();
    }

    uint64_t duration_ns(const std::string &key)
    {
        return static_cast<uint64_t>(std::llround(real(key, 0, duration_max_s) * 1e9));
    }

    uint64_t duration_ns_or_zero(const std::string &key) { return has(key) ? duration_ns(key) : 0; }

    size_t choice(const std::string &key, const std::vector<std::string> &choices)
    {
        auto chosen = std::find(choices.begin(), choices.end(), value(key));
        if (chosen == choices.end())
            refuse(key, "must be one of " + json(choices).dump());
        return static_cast<size_t>(chosen - choices.begin());
    }

    void finish() const
    {
        for (const auto &item : object_.items()) {
            if (keys_read_.count(item.key()) == 0)
                refuse(json(item.key()).dump(), "is not a known key");
        }
    }

private:
    std::string path_of(const std::string &key) const
    {
        return path_.empty() ? key : path_ + "." + key;
    }

    const json &object_;
    std::string path_;
    std::set<std::string> keys_read_;
};

std::vector<uint32_t> read_shape(Section &section, Scenario::Topology topology)
{
    const json &shape = section.value("shape");
    auto is_extent = [](const json &extent) {
        return extent.is_number_unsigned() && extent >= 1 && extent <= nodes_max;
    };
    if (!shape.is_array() || !std::all_of(shape.begin(), shape.end(), is_extent))
        section.refuse("shape", "must be a list of whole numbers from 1");
    if (topology == Scenario::Topology::star) {
        if (!shape.empty())
            section.refuse("shape", "must be empty for a star");
    } else if (topology == Scenario::Topology::torus) {
        if (shape.empty() || shape.size() > 6)
            section.refuse("shape", "must have 1 to 6 numbers for a torus");
    } else if (shape.size() != 3) {
        section.refuse("shape", "must have 3 numbers for a dragonfly or a fat tree");
    }
    return shape.get<std::vector<uint32_t>>();
}

void check_room(const Scenario &scenario)
{
    if (scenario.platform.topology == Scenario::Topology::star)
        return;
    uint64_t nodes = 1, needed = uint64_t{scenario.compute_nodes()} + scenario.staging.servers;
    for (uint32_t extent : scenario.platform.shape)
        nodes = dio_min(nodes * extent, nodes_max + 1);
    if (nodes > nodes_max)
        throw InputError("platform.shape has more than " + std::to_string(nodes_max) + " nodes");
    if (nodes < needed)
        throw InputError("platform.shape has " + std::to_string(nodes) +
                         " nodes, and the clients and servers need " + std::to_string(needed));
}

// Few platforms have figures for more than the sync, so the others may be left out.
Scenario::Storage read_storage(Section &section)
{
    Scenario::Storage storage{};
    storage.write_bytes_per_s = section.rate_if_given("write_bytes_per_s");
    storage.sync_ns = section.duration_ns("sync_s");
    storage.sync_per_file_ns = section.duration_ns_or_zero("sync_per_file_s");
    storage.commit_ns = section.duration_ns_or_zero("commit_s");
    storage.commit_per_file_ns = section.duration_ns_or_zero("commit_per_file_s");
    return storage;
}

Scenario::Platform read_platform(Section section)
{
    Scenario::Platform platform{};
    platform.topology = static_cast<Scenario::Topology>(
        section.choice("topology", {"star", "torus", "dragonfly", "fat-tree"}));
    platform.shape = read_shape(section, platform.topology);
    platform.link_bytes_per_s = section.optional_rate("link_bytes_per_s");
    platform.global_bytes_per_s = section.optional_rate("global_bytes_per_s");
    platform.node_bytes_per_s = section.rate("node_bandwidth_bytes_per_s");
    platform.latency_ns = section.duration_ns("latency_s");
    platform.copy_bytes_per_s = section.rate("copy_bytes_per_s");
    platform.uplink_bytes_per_s = section.rate("uplink_bytes_per_s");
    platform.uplink_read_bytes_per_s = section.rate_if_given("uplink_read_bytes_per_s");
    platform.uplink_latency_ns = section.duration_ns("uplink_latency_s");
    platform.destination_bytes_per_s = section.optional_rate("destination_bytes_per_s");
    platform.destination_read_bytes_per_s = section.rate_if_given("destination_read_bytes_per_s");
    platform.block_ns = section.duration_ns_or_zero("block_s");
    platform.send_ns = section.duration_ns_or_zero("send_s");
    platform.send_bytes_per_s = section.rate_if_given("send_bytes_per_s");
    platform.storage = read_storage(section);
    section.finish();
    return platform;
}

bool can_name_output(const std::string &name)
{
    std::string longest_file =
        name + "/" + std::to_string(steps_max) + "/" + std::to_string(clients_max);
    return name.find('\0') == std::string::npos && dio_name_is_normal(longest_file.c_str());
}

Scenario::Output read_output(Section &section)
{
    const json &name = section.value("name");
    if (!name.is_string() || !can_name_output(name.get<std::string>()))
        section.refuse("name", "must be a plain relative path");
    Scenario::Output output{name.get<std::string>(),
                            section.whole<uint64_t>("size_bytes", 0, DIO_FILE_MAX_BYTES),
                            section.whole<uint32_t>("every", 1, steps_max)};
    section.finish();
    return output;
}

uint64_t read_ring_bytes(Section section)
{
    section.choice("pattern", {"ring"});
    auto size_bytes = section.whole<uint64_t>("size_bytes", 0, buffer_max_bytes);
    section.finish();
    return size_bytes;
}

Scenario::Workload read_workload(Section section)
{
    Scenario::Workload workload{};
    workload.steps = section.whole<uint32_t>("steps", 1, steps_max);
    workload.compute_ns = section.duration_ns("compute_s");
    workload.jitter_ppm =
        static_cast<uint64_t>(std::llround(section.real("jitter_fraction", 0, 1) * 1e6));
    for (Section &output : section.list("outputs"))
        workload.outputs.push_back(read_output(output));
    workload.barrier = section.flag("barrier");
    if (!section.value("communication").is_null())
        workload.ring_bytes = read_ring_bytes(section.section("communication"));
    if (section.has("restart_bytes") && !section.value("restart_bytes").is_null())
        workload.restart_bytes = section.whole<uint64_t>("restart_bytes", 0, DIO_FILE_MAX_BYTES);
    section.finish();
    return workload;
}

dio_policy read_policy(Section &section)
{
    std::vector<std::string> names(DIO_POLICY_COUNT);
    for (size_t policy = 0; policy < names.size(); policy++)
        names[policy] = dio_policy_name(static_cast<dio_policy>(policy));
    return static_cast<dio_policy>(section.choice("scheduler", names));
}

Scenario::Staging read_staging(Section section, uint32_t clients)
{
    Scenario::Staging staging{};
    staging.servers = section.whole<uint32_t>("servers", 1, clients);
    staging.buffers = section.whole<uint32_t>("buffers", 1, DIO_BUFFERS_MAX);
    staging.block_bytes =
        section.whole<uint32_t>("buffer_size_bytes", DIO_BLOCK_MIN_BYTES, DIO_BLOCK_MAX_BYTES);
    staging.client_buffer_bytes =
        section.whole<uint64_t>("client_buffer_bytes", DIO_BLOCK_MIN_BYTES, buffer_max_bytes);
    staging.policy = read_policy(section);
    staging.max_pulls = section.whole<uint32_t>("max_pulls", 1, DIO_BUFFERS_MAX);
    staging.streams =
        section.has("streams") ? section.whole<uint32_t>("streams", 1, DIO_LINK_STREAMS_MAX) : 1;
    staging.phase_aware = section.flag("phase_aware");
    staging.max_defer_ns = section.duration_ns("max_defer_s");
    staging.placement =
        static_cast<Scenario::Placement>(section.choice("placement", {"spread", "packed"}));
    staging.ack_mode =
        section.choice("ack", {"durable", "staged"}) == 0 ? DIO_ACK_DURABLE : DIO_ACK_STAGED;
    section.finish();
    return staging;
}

Scenario::Codec read_codec(Section section)
{
    Scenario::Codec codec{section.rate("bytes_per_s"), section.real("share", 1e-6, 1),
                          section.whole<uint32_t>("workers", 1, 1024)};
    section.finish();
    return codec;
}

Scenario::Operators read_operators(Section section)
{
    Scenario::Operators operators{};
    if (!section.value("codec").is_null())
        operators.codec = read_codec(section.section("codec"));
    operators.file_s_per_byte = section.real("file_s_per_byte", 0, duration_max_s);
    operators.step_s_per_byte = section.real("step_s_per_byte", 0, duration_max_s);
    section.finish();
    return operators;
}

Scenario read_document(Section section)
{
    Scenario scenario{};
    scenario.clients = section.whole<uint32_t>("clients", 1, clients_max);
    scenario.clients_per_node = section.whole<uint32_t>("clients_per_node", 1, clients_max);
    scenario.seed = section.whole<uint64_t>("seed", 0, UINT64_MAX);
    scenario.allows_shortcuts = section.choice("fidelity", {"auto", "full"}) == 0;
    scenario.platform = read_platform(section.section("platform"));
    scenario.workload = read_workload(section.section("workload"));
    scenario.staging = read_staging(section.section("staging"), scenario.clients);
    if (section.has("operators"))
        scenario.operators = read_operators(section.section("operators"));
    if (section.real("timeline_interval_s", 0, duration_max_s) == 0)
        section.refuse("timeline_interval_s", "must be more than 0");
    scenario.timeline_interval_ns = dio_max(1, section.duration_ns("timeline_interval_s"));
    section.finish();
    check_room(scenario);
    scenario.total_bytes(); // refuses a total that the counters cannot hold
    return scenario;
}

} // namespace

double Scenario::bytes_per_step() const
{
    double bytes = 0;
    for (const Output &output : workload.outputs) {
        if (output.every <= workload.steps)
            bytes += static_cast<double>(output.size_bytes) / output.every;
    }
    return bytes;
}

uint64_t Scenario::total_files() const
{
    uint64_t files = 0;
    for (const Output &output : workload.outputs)
        files += uint64_t{clients} * files_per_client(output);
    return files;
}

uint64_t Scenario::total_bytes() const
{
    uint64_t bytes = 0;
    for (const Output &output : workload.outputs) {
        uint64_t files = uint64_t{clients} * files_per_client(output);
        if (files > 0 && output.size_bytes > (UINT64_MAX - bytes) / files)
            throw InputError("workload.outputs come to more than 2^64 bytes");
        bytes += files * output.size_bytes;
    }
    return bytes;
}

Scenario read_scenario(const std::filesystem::path &path)
{
    try {
        std::ifstream file(path);
        if (!file)
            throw InputError(std::strerror(errno));
        return read_document(Section(json::parse(file), ""));
    } catch (const std::exception &error) {
        throw InputError(path.string() + ": " + error.what());
    }
}

} // namespace dartio

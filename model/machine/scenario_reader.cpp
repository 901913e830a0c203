// Reads the JSON that `dartio simulate` writes for the model.
#include "machine/json_object.hpp"

#include <fstream>
namespace dartio
{
namespace
{

constexpr uint64_t clients_max = 100'000'000;
constexpr uint64_t nodes_max = 2 * clients_max;
constexpr uint64_t spare_cores_max = 1024;
constexpr uint64_t default_blocks_budget = 1'000'000; // a few seconds
constexpr uint64_t steps_max = 10'000'000;
constexpr uint64_t buffer_max_bytes = uint64_t{1} << 50;

std::vector<uint32_t> read_shape(JsonObject &section, Scenario::Topology topology)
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
    uint64_t nodes = 1, needed = uint64_t{scenario.compute_nodes()} + scenario.staging_nodes();
    for (uint32_t extent : scenario.platform.shape)
        nodes = dio_min(nodes * extent, nodes_max + 1);
    if (nodes > nodes_max)
        throw InputError("platform.shape has more than " + std::to_string(nodes_max) + " nodes");
    if (nodes < needed)
        throw InputError("platform.shape has " + std::to_string(nodes) +
                         " nodes, and the clients and servers need " + std::to_string(needed));
}

// Few platforms have figures for more than the sync, so the others may be left out.
Scenario::Storage read_storage(JsonObject &section)
{
    Scenario::Storage storage{};
    storage.write_bytes_per_s = section.optional_rate("write_bytes_per_s");
    storage.sync_ns = section.duration_ns("sync_s");
    storage.sync_per_file_ns = section.duration_ns_or_zero("sync_per_file_s");
    storage.commit_ns = section.duration_ns_or_zero("commit_s");
    storage.commit_per_file_ns = section.duration_ns_or_zero("commit_per_file_s");
    storage.metadata_ns = section.duration_ns_or_zero("metadata_s");
    return storage;
}

Scenario::LocalServer read_local_server(JsonObject &section)
{
    return {section.optional_rate("direct_bytes_per_s"),
            section.optional_rate("cached_bytes_per_s"), section.duration_ns("block_s"),
            section.duration_ns("sync_s"), section.duration_ns("file_s")};
}

std::string read_simgrid_file(JsonObject &section, Scenario::Topology topology)
{
    const json &path = section.value("simgrid_file");
    if (!path.is_string() || topology != Scenario::Topology::star)
        section.refuse("simgrid_file", "must be a path, and the topology a star");
    return path.get<std::string>();
}

Scenario::Platform read_platform(JsonObject &section)
{
    Scenario::Platform platform{};
    platform.topology = static_cast<Scenario::Topology>(
        section.choice("topology", {"star", "torus", "dragonfly", "fat-tree"}));
    platform.shape = read_shape(section, platform.topology);
    if (section.is_given("simgrid_file"))
        platform.simgrid_file = read_simgrid_file(section, platform.topology);
    platform.link_bytes_per_s = section.optional_rate("link_bytes_per_s");
    platform.global_bytes_per_s = section.optional_rate("global_bytes_per_s");
    platform.node_bytes_per_s = section.rate("node_bandwidth_bytes_per_s");
    platform.latency_ns = section.duration_ns("latency_s");
    platform.copy_bytes_per_s = section.rate("copy_bytes_per_s");
    platform.uplink_bytes_per_s = section.rate("uplink_bytes_per_s");
    platform.uplink_read_bytes_per_s = section.optional_rate("uplink_read_bytes_per_s");
    platform.uplink_latency_ns = section.duration_ns("uplink_latency_s");
    platform.destination_bytes_per_s = section.optional_rate("destination_bytes_per_s");
    platform.destination_read_bytes_per_s = section.optional_rate("destination_read_bytes_per_s");
    platform.block_ns = section.duration_ns_or_zero("block_s");
    platform.send_ns = section.duration_ns_or_zero("send_s");
    platform.send_bytes_per_s = section.optional_rate("send_bytes_per_s");
    platform.storage = read_storage(section);
    if (section.is_given("local_server"))
        platform.local_server = section.object("local_server", read_local_server);
    return platform;
}

bool can_name_output(const std::string &name)
{
    std::string longest_file =
        name + "/" + std::to_string(steps_max) + "/" + std::to_string(clients_max);
    return name.find('\0') == std::string::npos && dio_name_is_normal(longest_file.c_str());
}

Scenario::Output read_output(JsonObject &section)
{
    const json &name = section.value("name");
    if (!name.is_string() || !can_name_output(name.get<std::string>()))
        section.refuse("name", "must be a plain relative path");
    return {name.get<std::string>(), section.whole<uint64_t>("size_bytes", 0, DIO_FILE_MAX_BYTES),
            section.whole<uint32_t>("every", 1, steps_max)};
}

std::vector<uint32_t> read_grid(JsonObject &section, uint32_t clients)
{
    const json &grid = section.value("grid");
    uint64_t ranks = grid.is_array() && !grid.empty() && grid.size() <= 3 ? 1 : 0;
    for (const json &extent : grid) {
        bool fits = extent.is_number_unsigned() && extent <= clients && ranks <= clients;
        ranks *= fits ? extent.get<uint64_t>() : 0;
    }
    if (ranks != clients)
        section.refuse("grid", "must be 1 to 3 whole numbers whose product is clients");
    return grid.get<std::vector<uint32_t>>();
}

uint64_t read_messages(JsonObject &section, uint32_t clients, std::vector<uint32_t> &halo_grid)
{
    if (section.choice("pattern", {"ring", "halo"}) == 1)
        halo_grid = read_grid(section, clients);
    return section.whole<uint64_t>("size_bytes", 0, buffer_max_bytes);
}

Scenario::Workload read_workload(JsonObject &section, uint32_t clients)
{
    Scenario::Workload workload{};
    workload.steps = section.whole<uint32_t>("steps", 1, steps_max);
    workload.compute_ns = section.duration_ns("compute_s");
    workload.jitter_ppm =
        static_cast<uint64_t>(std::llround(section.real("jitter_fraction", 0, 1) * 1e6));
    workload.outputs = section.list("outputs", read_output);
    workload.barrier = section.flag("barrier");
    if (!section.value("communication").is_null())
        workload.message_bytes = section.object("communication", [&](JsonObject &messages) {
            return read_messages(messages, clients, workload.halo_grid);
        });
    if (section.is_given("restart_bytes"))
        workload.restart_bytes = section.whole<uint64_t>("restart_bytes", 0, DIO_FILE_MAX_BYTES);
    return workload;
}

dio_policy read_policy(JsonObject &section)
{
    std::vector<std::string> names(DIO_POLICY_COUNT);
    for (size_t policy = 0; policy < names.size(); policy++)
        names[policy] = dio_policy_name(static_cast<dio_policy>(policy));
    return static_cast<dio_policy>(section.choice("scheduler", names));
}

Scenario::Staging read_staging(JsonObject &section, uint32_t clients)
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
    staging.placement = static_cast<Scenario::Placement>(
        section.choice("placement", {"spread", "packed", "local", "none"}));
    if (section.has("spare_cores"))
        staging.spare_cores = section.whole<uint32_t>("spare_cores", 0, spare_cores_max);
    staging.ack_mode =
        section.choice("ack", {"durable", "staged"}) == 0 ? DIO_ACK_DURABLE : DIO_ACK_STAGED;
    return staging;
}

Scenario::Codec read_codec(JsonObject &section)
{
    return {section.rate("bytes_per_s"), section.real("share", 1e-6, 1),
            section.whole<uint32_t>("workers", 1, 1024)};
}

Scenario::Operators read_operators(JsonObject &section)
{
    Scenario::Operators operators{};
    if (!section.value("codec").is_null())
        operators.codec = section.object("codec", read_codec);
    operators.file_s_per_byte = section.real("file_s_per_byte", 0, duration_max_s);
    operators.step_s_per_byte = section.real("step_s_per_byte", 0, duration_max_s);
    return operators;
}

// What a block costs a local server is its processor time. The other costs are those of a fabric.
void place_on_compute_nodes(Scenario &scenario)
{
    if (scenario.staging.servers != scenario.compute_nodes())
        throw InputError("staging.servers must be " + std::to_string(scenario.compute_nodes()) +
                         " with local placement, one for each compute node");
    scenario.platform.block_ns = scenario.platform.send_ns = 0;
    scenario.platform.send_bytes_per_s.reset();
}

Scenario read_document(JsonObject &section)
{
    Scenario scenario{};
    scenario.clients = section.whole<uint32_t>("clients", 1, clients_max);
    scenario.clients_per_node = section.whole<uint32_t>("clients_per_node", 1, clients_max);
    scenario.seed = section.whole<uint64_t>("seed", 0, UINT64_MAX);
    scenario.allows_shortcuts = section.choice("fidelity", {"auto", "full"}) == 0;
    scenario.blocks_budget = section.has("blocks_budget")
                                 ? section.whole<uint64_t>("blocks_budget", 0, UINT64_MAX)
                                 : default_blocks_budget;
    scenario.platform = section.object("platform", read_platform);
    scenario.workload = section.object("workload", [&](JsonObject &workload) {
        return read_workload(workload, scenario.clients);
    });
    scenario.staging = section.object(
        "staging", [&](JsonObject &staging) { return read_staging(staging, scenario.clients); });
    if (section.has("operators"))
        scenario.operators = section.object("operators", read_operators);
    if (section.real("timeline_interval_s", 0, duration_max_s) == 0)
        section.refuse("timeline_interval_s", "must be more than 0");
    scenario.timeline_interval_ns = dio_max(1, section.duration_ns("timeline_interval_s"));
    scenario.timeline_stride = section.has("timeline_stride")
                                   ? section.whole<uint32_t>("timeline_stride", 1, clients_max)
                                   : 1;
    if (scenario.is_local())
        place_on_compute_nodes(scenario);
    if (section.is_given("direct"))
        scenario.direct = std::make_shared<Scenario>(section.object("direct", read_document));
    if (scenario.direct && !scenario.direct->is_direct())
        section.refuse("direct", "must have the placement none");
    return scenario;
}

} // namespace

Scenario read_scenario(const std::filesystem::path &path)
{
    try {
        std::ifstream file(path);
        if (!file)
            throw InputError(std::strerror(errno));
        Scenario scenario = JsonObject(json::parse(file), "").read_all(read_document);
        check_room(scenario);
        scenario.total_bytes(); // refuses a total that the counters cannot hold
        return scenario;
    } catch (const std::exception &error) {
        throw InputError(path.string() + ": " + error.what());
    }
}

} // namespace dartio

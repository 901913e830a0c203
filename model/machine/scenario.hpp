// The model's input: a scenario with every default resolved. See docs/reference/scenarios.md.
#pragma once

#include "machine/core.hpp"

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

namespace dartio
{

struct InputError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct Scenario {
    enum class Topology : uint8_t {
        star,
        torus,
        dragonfly,
        fat_tree
    };
    enum class Placement : uint8_t {
        spread,
        packed,
        local,
        none // the ranks write directly, and a "server" is only an uplink
    };

    // What the destination at the end of one uplink spends on its files.
    struct Storage {
        std::optional<double> write_bytes_per_s;
        uint64_t sync_ns, sync_per_file_ns, commit_ns, commit_per_file_ns;
        uint64_t metadata_ns; // for a file's calls, at this uplink's share of the metadata rate
    };

    // The processor time that a server on a compute node spends on draining.
    struct LocalServer {
        std::optional<double> direct_bytes_per_s, cached_bytes_per_s;
        uint64_t block_ns, sync_ns, file_ns;
    };

    struct Platform {
        Topology topology;
        std::vector<uint32_t> shape;
        std::optional<std::string> simgrid_file; // whose hosts and routes replace those of a star
        double node_bytes_per_s, copy_bytes_per_s, uplink_bytes_per_s;
        std::optional<double> link_bytes_per_s, global_bytes_per_s, destination_bytes_per_s;
        uint64_t latency_ns, uplink_latency_ns, block_ns, send_ns;
        std::optional<double> send_bytes_per_s;
        std::optional<double> uplink_read_bytes_per_s, destination_read_bytes_per_s;
        Storage storage;
        LocalServer local_server;
    };

    struct Output {
        std::string name;
        uint64_t size_bytes;
        uint32_t every;
    };

    struct Workload {
        uint32_t steps;
        uint64_t compute_ns, jitter_ppm;
        std::vector<Output> outputs;
        bool barrier;
        std::optional<uint64_t> message_bytes; // of each message, in a ring or a halo
        std::optional<uint64_t> restart_bytes; // that each rank reads before the first step
        std::vector<uint32_t> halo_grid;       // the ranks along each dimension; empty for a ring

        size_t messages_per_step() const
        {
            return message_bytes ? dio_max(1, 2 * halo_grid.size()) : 0;
        }
    };

    struct Staging {
        uint32_t servers, buffers, block_bytes, max_pulls, streams, spare_cores;
        uint64_t client_buffer_bytes, max_defer_ns;
        bool phase_aware;
        Placement placement;
        dio_policy policy;
        dio_ack_mode ack_mode;
        uint32_t merged_blocks = 1; // real ones, in a block of `block_bytes`
    };

    struct Codec {
        double bytes_per_s; // that one worker takes in
        double share;       // of each byte, that is left to cross the uplink
        uint32_t workers;
    };

    struct Operators {
        std::optional<Codec> codec;
        double file_s_per_byte, step_s_per_byte; // on each committed file; on each complete step

        bool derive() const { return file_s_per_byte > 0 || step_s_per_byte > 0; }
    };

    uint32_t clients, clients_per_node;
    uint64_t seed;
    bool allows_shortcuts;
    uint64_t blocks_budget; // a run with more may take the shortcuts that are not exact
    Platform platform;
    Workload workload;
    Staging staging;
    Operators operators;
    uint64_t timeline_interval_ns;
    uint32_t timeline_stride; // servers whose number is a multiple of this are sampled
    std::shared_ptr<const Scenario> direct; // the same without staging, if that is to be compared

    bool is_direct() const { return staging.placement == Placement::none; }
    bool is_local() const { return staging.placement == Placement::local; }
    bool ranks_share_cores() const { return is_local() && staging.spare_cores == 0; }
    uint32_t staging_nodes() const { return is_local() || is_direct() ? 0 : staging.servers; }

    uint32_t node_of(uint32_t rank) const { return rank / clients_per_node; }
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): read_scenario requires a server
    uint32_t compute_nodes() const { return node_of(clients - 1) + 1; }

    bool groups_are_nodes() const { return !staging_nodes() && staging.servers == compute_nodes(); }

    uint32_t server_of(uint32_t rank) const
    {
        if (groups_are_nodes())
            return node_of(rank);
        return static_cast<uint32_t>(uint64_t{rank} * staging.servers / clients);
    }

    // A server's clients are those from its first rank up to the next server's.
    uint32_t first_rank_of(uint32_t server) const
    {
        if (groups_are_nodes())
            return static_cast<uint32_t>(dio_min(uint64_t{server} * clients_per_node, clients));
        return static_cast<uint32_t>((uint64_t{server} * clients + staging.servers - 1) /
                                     staging.servers);
    }

    uint32_t clients_of(uint32_t server) const
    {
        return first_rank_of(server + 1) - first_rank_of(server);
    }

    // On which a local server works.
    uint32_t cores_of(uint32_t server) const
    {
        return ranks_share_cores() ? clients_of(server) : staging.spare_cores;
    }

    bool is_sampled(uint32_t server) const { return server % timeline_stride == 0; }
    uint32_t sampled_servers() const { return (staging.servers - 1) / timeline_stride + 1; }

    uint64_t compute_ns(uint32_t rank, uint32_t step) const
    {
        return dio_jittered_ns(workload.compute_ns, workload.jitter_ppm, seed, rank, step);
    }

    // What a busy uplink delivers, once it is decoded. The destination's rates count the same
    // bytes.
    double payload_bytes_per_s() const
    {
        return platform.uplink_bytes_per_s / (operators.codec ? operators.codec->share : 1);
    }

    // The same, if the workers keep up with that.
    double outflow_bytes_per_s() const
    {
        const std::optional<Codec> &codec = operators.codec;
        return codec ? std::min(payload_bytes_per_s(), codec->workers * codec->bytes_per_s)
                     : payload_bytes_per_s();
    }

    // The same, if all servers are busy.
    double drain_bytes_per_s() const
    {
        if (!platform.destination_bytes_per_s)
            return outflow_bytes_per_s();
        return std::min(outflow_bytes_per_s(), *platform.destination_bytes_per_s / staging.servers);
    }

    // Those in the link's queue, and as many again that are being pulled.
    uint32_t buffers_to_fill_uplink() const
    {
        return DIO_BLOCKS_IN_LINK *
               (1 + staging.streams + (operators.codec ? operators.codec->workers : 0));
    }

    uint32_t real_block_bytes() const { return staging.block_bytes / staging.merged_blocks; }

    uint32_t in_merged_blocks(uint32_t real_blocks) const
    {
        return (real_blocks + staging.merged_blocks / 2) / staging.merged_blocks;
    }

    // How many times a simulated block of this size pays each cost that is per block.
    uint64_t blocks_in(uint64_t size_bytes) const
    {
        return dio_max(1, (size_bytes + real_block_bytes() - 1) / real_block_bytes());
    }

    bool destination_can_bind() const
    {
        return platform.destination_bytes_per_s &&
               *platform.destination_bytes_per_s < payload_bytes_per_s() * staging.servers;
    }

    uint32_t files_per_client(const Output &output) const { return workload.steps / output.every; }

    // Of one client, over a long run.
    double bytes_per_step() const;
    double blocks_per_step() const;
    double files_per_step() const;

    uint64_t total_files() const;
    uint64_t total_bytes() const;
};

// Throws InputError with one line that names the file and the key.
Scenario read_scenario(const std::filesystem::path &path);

} // namespace dartio

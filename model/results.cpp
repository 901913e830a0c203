#include "results.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>

namespace dartio
{
namespace
{

struct Time {
    uint64_t ns;
};

constexpr size_t field_max_bytes = 24;

char *put(char *end, uint64_t count)
{
    return std::to_chars(end, end + field_max_bytes, count).ptr;
}

char *put(char *end, Time time)
{
    char *point = put(end, time.ns / DIO_SECOND_NS);
    end = put(point, DIO_SECOND_NS + time.ns % DIO_SECOND_NS); // a 1, then nine digits
    *point = '.';
    return end;
}

// A folded run spends much of its time here, which is why this is not a stream's formatting.
template <class... Fields> void add_row(ResultFile &table, Fields... fields)
{
    std::array<char, (sizeof...(fields) + 1) * field_max_bytes> row;
    char *end = row.data();
    ((end = put(end, fields), *end++ = ','), ...);
    table.add_line({row.data(), static_cast<size_t>(end - row.data() - 1)});
}

void add_sample(ResultFile &table, uint64_t time_ns, uint32_t server, const dio_server_stats &stats)
{
    add_row(table, Time{time_ns}, server, stats.clients, stats.requests, stats.empty, stats.pending,
            stats.full, stats.bytes_pulled, stats.bytes_sent, stats.bytes_delivered,
            stats.streams_committed, stats.streams_failed, Time{stats.pull_busy_ns},
            Time{stats.uplink_busy_ns});
}

} // namespace

ResultFile::ResultFile(const std::filesystem::path &path)
    : path_(path), partial_path_(path.string() + ".partial"), file_(partial_path_)
{
    check();
}

ResultFile::~ResultFile()
{
    std::error_code ignored;
    std::filesystem::remove(partial_path_, ignored);
}

void ResultFile::check() const
{
    if (!file_)
        throw std::runtime_error("cannot write " + path_.string() + ": " + std::strerror(errno));
}

void ResultFile::publish()
{
    file_.close();
    check();
    std::filesystem::rename(partial_path_, path_);
}

Results::Results(const std::filesystem::path &directory, const Scenario &scenario, const Plan &plan)
    : directory_(directory), scenario_(scenario), plan_(plan), clients_(directory / "clients.csv"),
      timeline_(directory / "timeline.csv"), run_(directory / "run.json")
{
}

void Results::write_clients(const Records &records, const std::vector<Restart::Totals> &restarts)
{
    clients_.add_line("rank,server,compute_s,communicate_s,wait_s,send_s,drain_s,bytes_written,"
                      "commit_lag_max_s,start_s,finish_s,restart_s,bytes_read,interference_s");
    uint32_t rank = 0;
    for (uint32_t server = 0; server < scenario_.staging.servers; server++) {
        for (const Application::Totals &totals : records[plan_.representatives[server]].clients) {
            add_row(clients_, rank, server, Time{totals.compute_ns}, Time{totals.communicate_ns},
                    Time{totals.wait_ns}, Time{totals.send_ns}, Time{totals.drain_ns},
                    totals.bytes_written, Time{totals.commit_lag_max_ns}, Time{0},
                    Time{totals.finish_ns}, Time{restarts[rank].restart_ns},
                    restarts[rank].bytes_read, Time{totals.interference_ns});
            rank++;
        }
    }
}

void Results::write_timeline(const Records &records)
{
    timeline_.add_line(
        "time_s,server,clients,requests,empty,pending,full,bytes_pulled,bytes_sent,"
        "bytes_delivered,streams_committed,streams_failed,pull_busy_s,uplink_busy_s");
    auto add_servers = [&](uint64_t time_ns, size_t sample, uint32_t stride) {
        for (uint32_t server = 0; server < scenario_.staging.servers; server += stride) {
            const Record &record = records[plan_.representatives[server]];
            add_sample(timeline_, time_ns, server,
                       sample < record.samples.size() ? record.samples[sample] : record.last);
        }
    };
    uint64_t end_ns = makespan_ns(records), interval_ns = scenario_.timeline_interval_ns;
    for (size_t sample = 0; sample * interval_ns < end_ns; sample++)
        add_servers(sample * interval_ns, sample, scenario_.timeline_stride);
    add_servers(end_ns, SIZE_MAX, 1);
}

void Results::publish_activity(Activity &activity, uint64_t end_ns) const
{
    activity.output.cover(end_ns);
    activity.communication.cover(end_ns);
    auto output_ns = activity.output.totals_ns();
    auto communication_ns = activity.communication.totals_ns();
    auto per_rank = [this](double total_ns) {
        return Time{static_cast<uint64_t>(std::max(total_ns, 0.0) / scenario_.clients)};
    };
    ResultFile table(directory_ / "activity.csv");
    table.add_line("time_s,output_s,communicate_s");
    add_row(table, Time{0}, Time{0}, Time{0});
    uint64_t interval_ns = activity.output.interval_ns();
    for (uint64_t i = 0; i * interval_ns < end_ns; i++)
        add_row(table, Time{dio_min((i + 1) * interval_ns, end_ns)}, per_rank(output_ns[i]),
                per_rank(communication_ns[i]));
    table.publish();
}

void Results::publish(const Records &records, const std::vector<Restart::Totals> &restarts,
                      const Baseline &baseline, bool backlog_grows,
                      const std::optional<DerivedOutputs::Outcome> &derived,
                      std::optional<uint64_t> direct_makespan_ns)
{
    write_clients(records, restarts);
    write_timeline(records);
    nlohmann::ordered_json facts{{"fidelity", plan_.fidelity},
                                 {"baseline_s", seconds(baseline.makespan_ns)},
                                 {"baseline_communicate_s", baseline.communicate_s},
                                 {"backlog_grows", backlog_grows}};
    if (scenario_.is_local())
        facts["server_cpu_s"] = seconds(most_processor_ns(records));
    if (direct_makespan_ns)
        facts["direct_s"] = seconds(*direct_makespan_ns);
    if (derived)
        facts.update({{"derive_lag_s", derived->lag_s}, {"derive_load", derived->load}});
    run_.add_line(facts.dump());
    timeline_.publish();
    run_.publish();
    clients_.publish();
}

} // namespace dartio

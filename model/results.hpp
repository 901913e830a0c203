// The files that a run leaves. docs/reference/testbed.md defines the tables' columns.
#pragma once

#include "baseline.hpp"
#include "restart.hpp"
#include "steps.hpp"

#include <filesystem>
#include <fstream>

namespace dartio
{

// Takes its name only when it is complete, so a run that fails leaves nothing like a result.
class ResultFile
{
public:
    explicit ResultFile(const std::filesystem::path &path);
    ResultFile(const ResultFile &) = delete;
    ResultFile &operator=(const ResultFile &) = delete;
    ~ResultFile();

    void add_line(std::string_view line) { file_ << line << '\n'; }
    void publish();

private:
    void check() const;

    std::filesystem::path path_, partial_path_;
    std::ofstream file_;
};

// Opened before the run, so that a directory that cannot be written is found out at once.
class Results
{
public:
    Results(const std::filesystem::path &directory, const Scenario &scenario, const Plan &plan);

    void publish_activity(Activity &activity, uint64_t end_ns) const;
    void publish(const Records &records, const std::vector<Restart::Totals> &restarts,
                 const Baseline &baseline, bool backlog_grows,
                 const std::optional<DerivedOutputs::Outcome> &derived,
                 std::optional<uint64_t> direct_makespan_ns);

private:
    void write_clients(const Records &records, const std::vector<Restart::Totals> &restarts);
    void write_timeline(const Records &records);

    std::filesystem::path directory_;
    const Scenario &scenario_;
    const Plan &plan_;
    ResultFile clients_, timeline_, run_;
};

} // namespace dartio

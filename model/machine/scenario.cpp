#include "machine/scenario.hpp"

#include <cmath>

namespace dartio
{
namespace
{

// `of_file` takes a file's size in bytes.
template <class Amount> double mean_per_step(const Scenario::Workload &workload, Amount of_file)
{
    double sum = 0;
    for (const Scenario::Output &output : workload.outputs) {
        if (output.every <= workload.steps)
            sum += of_file(static_cast<double>(output.size_bytes)) / output.every;
    }
    return sum;
}

} // namespace

double Scenario::bytes_per_step() const
{
    return mean_per_step(workload, [](double size_bytes) { return size_bytes; });
}

double Scenario::blocks_per_step() const
{
    return mean_per_step(
        workload, [&](double size_bytes) { return std::ceil(size_bytes / staging.block_bytes); });
}

double Scenario::processor_s_per_step() const
{
    const LocalServer &costs = platform.local_server;
    double byte_s = 1 / costs.bytes_per_s.value_or(INFINITY) +
                    (operators.codec ? 1 / operators.codec->bytes_per_s : 0);
    return bytes_per_step() * byte_s + blocks_per_step() * seconds(costs.block_ns) +
           mean_per_step(workload, [&](double) { return seconds(costs.file_ns); });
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

} // namespace dartio

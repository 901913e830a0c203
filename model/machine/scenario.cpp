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

double Scenario::files_per_step() const
{
    return mean_per_step(workload, [](double) { return 1.0; });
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

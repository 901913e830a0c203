#include "machine/scenario.hpp"

namespace dartio
{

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

} // namespace dartio

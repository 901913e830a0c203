#pragma once

#include "drivers/application.hpp"
#include "machine/plan.hpp"

namespace dartio
{

// What one group did.
struct Record {
    std::vector<Application::Totals> clients;
    std::vector<dio_server_stats> samples; // if sampled: one each timeline interval, from time 0
    dio_server_stats last;
    uint64_t processor_ns; // of a local server
};

using Records = std::vector<Record>; // by server; empty for those that were not simulated

// Throws unless every client of the partition finishes and every byte arrives.
void run_steps(const Context &context, const Partition &partition, Records &records);

// Throws InputError if samples up to that time would be too many.
void check_timeline_length(const Scenario &scenario, uint64_t time_ns);

uint64_t makespan_ns(const Records &records);
uint64_t most_processor_ns(const Records &records);

} // namespace dartio

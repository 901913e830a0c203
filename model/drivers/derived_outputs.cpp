#include "drivers/derived_outputs.hpp"

#include <algorithm>

namespace dartio
{

void DerivedOutputs::commit(const std::string &name, uint64_t size_bytes, double now_s,
                            double &busy_until_s)
{
    busy_until_s = std::max(busy_until_s, now_s) +
                   static_cast<double>(size_bytes) * scenario_.operators.file_s_per_byte;
    Step &step = steps_[name.substr(0, name.rfind('/'))];
    step = {std::max(step.ready_s, busy_until_s), size_bytes};
    last_commit_s_ = std::max(last_commit_s_, now_s);
}

std::optional<DerivedOutputs::Outcome> DerivedOutputs::outcome(double step_s) const
{
    if (!has_work())
        return std::nullopt;
    std::multimap<double, uint64_t> in_order;
    for (const auto &[directory, step] : steps_)
        in_order.emplace(step.ready_s, step.file_bytes);

    const Scenario::Operators &operators = scenario_.operators;
    double combine_s_per_byte = scenario_.clients * operators.step_s_per_byte, end_s = 0;
    for (const auto &[ready_s, file_bytes] : in_order)
        end_s = std::max(end_s, ready_s) + static_cast<double>(file_bytes) * combine_s_per_byte;
    double busiest_s_per_byte =
        std::max(combine_s_per_byte, scenario_.clients_of(0) * operators.file_s_per_byte);
    double work_s = scenario_.bytes_per_step() * busiest_s_per_byte;
    return Outcome{end_s - last_commit_s_, work_s > 0 ? work_s / step_s : 0};
}

} // namespace dartio

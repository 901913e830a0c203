#pragma once

#include "machine/scenario.hpp"

#include <map>

namespace dartio
{

// The operators that work on committed files. No rank waits for them, so they need no events: each
// destination takes its files in turn, and one process takes each step once all of those are done.
class DerivedOutputs
{
public:
    struct Outcome {
        double lag_s; // from the last commit to the last derived output
        double load;  // the busiest queue's work for each second of the run; above 1, it piles up
    };

    explicit DerivedOutputs(const Scenario &scenario) : scenario_(scenario) {}

    bool has_work() const { return scenario_.operators.derive(); }

    // The file `name` is committed. `busy_until_s` belongs to its destination.
    void commit(const std::string &name, uint64_t size_bytes, double now_s, double &busy_until_s);

    // `step_s` is how long a step takes if no client waits.
    std::optional<Outcome> outcome(double step_s) const;

private:
    struct Step {
        double ready_s = 0;
        uint64_t file_bytes = 0;
    };

    const Scenario &scenario_;
    std::map<std::string, Step> steps_; // by the directory of their files
    double last_commit_s_ = 0;
};

} // namespace dartio

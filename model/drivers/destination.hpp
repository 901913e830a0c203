#pragma once

#include "drivers/derived_outputs.hpp"
#include "drivers/processor.hpp"
#include "machine/core.hpp"
#include "network/events.hpp"

#include <deque>
#include <list>

namespace dartio
{

// Drives the core's destination at the far end of one server's link. Its jobs run side by side:
// they share the disk's bandwidth and the work for each file, and their latencies overlap. Fetches
// are answered at once.
class Destination
{
public:
    // `job_ended` is called when there may be new replies. A local server runs the jobs itself, on
    // `processor`, which is otherwise null.
    Destination(Events &events, const Scenario &scenario, DerivedOutputs &derived,
                Processor *processor, Callback job_ended);
    Destination(const Destination &) = delete;
    Destination &operator=(const Destination &) = delete;

    void receive(const dio_message &message);
    bool next_reply(dio_message &reply);

    uint64_t bytes_stored() const { return bytes_stored_; }

private:
    struct File {
        std::string name;
        uint64_t size_bytes;
    };

    void derive(const dio_stream_id &stream);
    void answer(const dio_message &request);
    dio_write *take_write();
    void run_jobs();
    uint64_t wait_for(uint64_t &free_ns, uint64_t work_ns) const;
    uint64_t book_storage_ns(const dio_job &job);
    uint64_t processor_ns(const dio_job &job) const;
    uint64_t book_processor_ns(const dio_job &job);
    void finish_job(dio_job &job);

    Events &events_;
    const Scenario::Storage &storage_;
    const Scenario &scenario_;
    Processor *processor_;
    uint64_t restart_bytes_; // the size of every file that is fetched
    DerivedOutputs &derived_;
    std::map<std::pair<uint64_t, uint64_t>, File> committing_; // by stream, if anything derives
    double derived_s_ = 0; // when the operators will be done with the files so far
    std::list<dio_message> answers_;
    Callback job_ended_;
    dio_link link_{};
    std::deque<dio_write> writes_; // which never moves its elements
    Owned<dio_destination> core_;  // points into `link_` and `writes_`, so it must go first
    uint64_t bytes_stored_ = 0;
    uint64_t disk_free_ns_ = 0, metadata_free_ns_ = 0; // when the work booked so far ends
};

} // namespace dartio

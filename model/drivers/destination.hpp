#pragma once

#include "drivers/derived_outputs.hpp"
#include "machine/core.hpp"
#include "network/events.hpp"

#include <list>

namespace dartio
{

// Drives the core's destination at the far end of one server's link. Blocks are written one after
// another as they come, and the core's jobs run beside that. Fetches are answered at once.
class Destination
{
public:
    // `job_ended` is called when there may be new replies.
    Destination(Events &events, const Scenario &scenario, DerivedOutputs &derived,
                Callback job_ended);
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
    void write(uint32_t size_bytes);
    void run_jobs();
    uint64_t duration_ns(const dio_job &job) const;
    void finish_job();

    Events &events_;
    const Scenario::Storage &storage_;
    uint64_t restart_bytes_; // the size of every file that is fetched
    DerivedOutputs &derived_;
    std::map<std::pair<uint64_t, uint64_t>, File> committing_; // by stream, if anything derives
    double derived_s_ = 0; // when the operators will be done with the files so far
    std::list<dio_message> answers_;
    Callback job_ended_;
    dio_link link_{};
    Owned<dio_destination> core_; // points into `link_`, so it must go first
    uint64_t bytes_stored_ = 0;
    uint64_t written_ns_ = 0; // when the disk will have all that has come
};

} // namespace dartio

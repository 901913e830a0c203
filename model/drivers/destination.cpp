#include "drivers/destination.hpp"

namespace dartio
{
namespace
{

const dio_extent &extent_of(const dio_job &write_job)
{
    static_assert(offsetof(dio_write, job) == 0);
    return reinterpret_cast<const dio_write &>(write_job).extent;
}

// The client has laid the block out in its buffer as it will lie in the file's pages.
uint64_t write_processor_ns(const Scenario &scenario, const dio_extent &extent)
{
    const Scenario::LocalServer &costs = scenario.platform.local_server;
    uint32_t real_bytes = std::min(extent.length, scenario.real_block_bytes());
    bool is_direct = dio_suits_direct_io(extent.offset, real_bytes, extent.offset);
    std::optional<double> rate = is_direct ? costs.direct_bytes_per_s : costs.cached_bytes_per_s;
    return scenario.blocks_in(extent.length) * costs.block_ns +
           (rate ? transfer_ns(extent.length, *rate) : 0);
}

} // namespace

Destination::Destination(Events &events, const Scenario &scenario, DerivedOutputs &derived,
                         Processor *processor, Callback job_ended)
    : events_(events), storage_(scenario.platform.storage), scenario_(scenario),
      processor_(processor), restart_bytes_(scenario.workload.restart_bytes.value_or(0)),
      derived_(derived), job_ended_(std::move(job_ended)),
      core_(allocated(dio_destination_create(0, DIO_JOBS_MAX)))
{
    dio_destination_link_up(&link_);
}

void Destination::receive(const dio_message &message)
{
    if (message.type == DIO_FETCH) {
        answer(message);
        return;
    }
    if (message.type == DIO_COMMIT && derived_.has_work())
        committing_[{message.stream.client, message.stream.serial}] = {message.text,
                                                                       message.commit.size_bytes};
    dio_write *write = message.type == DIO_EXTENT ? take_write() : nullptr;
    expect_success(dio_destination_receive(core_.get(), &link_, &message, write, nullptr),
                   "the destination refused a message");
}

dio_write *Destination::take_write()
{
    if (dio_write *spent = dio_destination_next_spent(core_.get()))
        return spent;
    return &writes_.emplace_back();
}

void Destination::answer(const dio_message &request)
{
    dio_message &message = answers_.emplace_back();
    message.type = DIO_FETCHED;
    message.stream = request.stream;
    message.fetched = {};
    message.fetched.length = request.fetch.length;
    message.fetched.size_bytes = restart_bytes_;
}

bool Destination::next_reply(dio_message &reply)
{
    if (!answers_.empty()) {
        reply = answers_.front();
        answers_.pop_front();
        return true;
    }
    run_jobs();
    dio_link *link = nullptr;
    if (!dio_destination_next_reply(core_.get(), &link, &reply))
        return false;
    if (reply.type == DIO_RESULT)
        derive(reply.stream);
    return true;
}

void Destination::derive(const dio_stream_id &stream)
{
    if (auto file = committing_.extract({stream.client, stream.serial}))
        derived_.commit(file.mapped().name, file.mapped().size_bytes, seconds(events_.now_ns()),
                        derived_s_);
}

void Destination::run_jobs()
{
    while (dio_job *job = dio_destination_next_job(core_.get(), events_.now_ns())) {
        // The storage's times are those of whole calls, and so include the processor's.
        uint64_t job_ns = dio_max(book_storage_ns(*job), book_processor_ns(*job));
        if (job_ns == 0) {
            finish_job(*job);
            continue;
        }
        events_.after(job_ns, [this, job] {
            finish_job(*job);
            job_ended_();
        });
    }
}

// Queues work for something that does one thing at a time, and returns how long until it is done.
uint64_t Destination::wait_for(uint64_t &free_ns, uint64_t work_ns) const
{
    if (work_ns == 0)
        return 0;
    free_ns = dio_max(free_ns, events_.now_ns()) + work_ns;
    return free_ns - events_.now_ns();
}

// A commit is two jobs, each of which ends in a sync: of the record, and of the directory.
uint64_t Destination::book_storage_ns(const dio_job &job)
{
    switch (job.type) {
    case DIO_JOB_WRITE:
        return storage_.write_bytes_per_s
                   ? wait_for(disk_free_ns_,
                              transfer_ns(extent_of(job).length, *storage_.write_bytes_per_s))
                   : 0;
    case DIO_JOB_SYNC:
        return wait_for(metadata_free_ns_, storage_.sync_per_file_ns) + storage_.sync_ns;
    case DIO_JOB_SEAL:
        return wait_for(metadata_free_ns_, storage_.sync_per_file_ns) + storage_.sync_ns +
               storage_.commit_ns / 2;
    case DIO_JOB_PUBLISH:
        return wait_for(metadata_free_ns_, storage_.commit_per_file_ns + storage_.metadata_ns) +
               storage_.commit_ns / 2;
    default:
        return 0;
    }
}

uint64_t Destination::processor_ns(const dio_job &job) const
{
    const Scenario::LocalServer &costs = scenario_.platform.local_server;
    switch (job.type) {
    case DIO_JOB_WRITE:
        return write_processor_ns(scenario_, extent_of(job));
    case DIO_JOB_SYNC:
        return costs.sync_ns;
    case DIO_JOB_SEAL:
        return costs.file_ns;
    default:
        return 0;
    }
}

uint64_t Destination::book_processor_ns(const dio_job &job)
{
    uint64_t work_ns = processor_ ? processor_ns(job) : 0;
    return work_ns > 0 ? processor_->submit(work_ns, events_.now_ns()) - events_.now_ns() : 0;
}

void Destination::finish_job(dio_job &job)
{
    if (job.type == DIO_JOB_WRITE)
        bytes_stored_ += extent_of(job).length;
    dio_destination_job_done(core_.get(), &job, events_.now_ns());
}

} // namespace dartio

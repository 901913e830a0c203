#include "drivers/destination.hpp"

namespace dartio
{

// The real destination pauses its links when it runs short of file descriptors. This one has all
// that it wants.
constexpr uint32_t dirty_files_max = UINT32_MAX;

Destination::Destination(Events &events, const Scenario &scenario, DerivedOutputs &derived,
                         Callback job_ended)
    : events_(events), storage_(scenario.platform.storage),
      restart_bytes_(scenario.workload.restart_bytes.value_or(0)), derived_(derived),
      job_ended_(std::move(job_ended)), core_(allocated(dio_destination_create(0, dirty_files_max)))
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
    dio_task task;
    expect_success(dio_destination_receive(core_.get(), &link_, &message, &task),
                   "the destination refused a message");
    while (task.type != DIO_TASK_NONE) {
        if (task.type == DIO_TASK_WRITE)
            write(task.length);
        dio_destination_task_done(core_.get(), &task);
    }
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

void Destination::write(uint32_t size_bytes)
{
    bytes_stored_ += size_bytes;
    if (storage_.write_bytes_per_s)
        written_ns_ = dio_max(written_ns_, events_.now_ns()) +
                      transfer_ns(size_bytes, *storage_.write_bytes_per_s);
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
    dio_job job;
    while (dio_destination_next_job(core_.get(), &job, events_.now_ns())) {
        if (uint64_t job_ns = duration_ns(job))
            events_.after(job_ns, [this] { finish_job(); });
        else
            dio_destination_job_done(core_.get(), events_.now_ns());
    }
}

uint64_t Destination::duration_ns(const dio_job &job) const
{
    uint64_t files = 0;
    for (const dio_list *node = job.files->next; node != job.files; node = node->next)
        files++;
    // A commit is two jobs, each of which ends in a sync: of the log, and of the directory.
    switch (job.type) {
    case DIO_JOB_SYNC:
        return written_ns_ - dio_min(written_ns_, events_.now_ns()) + storage_.sync_ns +
               files * storage_.sync_per_file_ns;
    case DIO_JOB_LOG:
        return storage_.commit_ns / 2;
    case DIO_JOB_RENAME:
        return storage_.commit_ns / 2 + files * storage_.commit_per_file_ns;
    default:
        return 0;
    }
}

void Destination::finish_job()
{
    dio_destination_job_done(core_.get(), events_.now_ns());
    job_ended_();
}

} // namespace dartio

#include "derive/pending.h"

#include "base/error.h"

static const struct dio_leased_kind job_kind = {DIO_LEDGER_PENDING_JOBS, DIO_PENDING_JOB_ENDING,
                                                0644, .is_durable = true};

void dio_pending_init(struct dio_pending_jobs *jobs, int root, struct dio_lease *lease)
{
    *jobs = (struct dio_pending_jobs){root, lease};
    pthread_mutex_init(&jobs->lock, NULL);
    dio_list_init(&jobs->queue);
}

static struct dio_pending_job *join(struct dio_pending_jobs *jobs)
{
    pthread_mutex_lock(&jobs->lock);
    struct dio_pending_job *job = jobs->gathering;
    if (!job || job->file.term != dio_lease_term(jobs->lease)) {
        job = jobs->gathering = dio_must_allocate(sizeof *job);
        dio_leased_file_init(&job->file, &job_kind, jobs->root, jobs->lease);
        dio_list_init(&job->in_queue);
        dio_list_move_to_end(&jobs->queue, &job->in_queue);
    }
    job->parts_under_way++;
    pthread_mutex_unlock(&jobs->lock);
    return job;
}

/* Nothing after a torn record can be read. */
static void stop_gathering(struct dio_pending_jobs *jobs, const struct dio_pending_job *job)
{
    pthread_mutex_lock(&jobs->lock);
    if (jobs->gathering == job)
        jobs->gathering = NULL;
    pthread_mutex_unlock(&jobs->lock);
}

struct dio_pending_job *dio_pending_record(struct dio_pending_jobs *jobs,
                                           const struct dio_output *outputs, size_t count)
{
    uint8_t *records = dio_must_allocate(count * DIO_OUTPUT_RECORD_MAX_BYTES);
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += dio_output_encode(&outputs[i], (char *)records + size);
    struct dio_pending_job *job = join(jobs);
    int error = dio_leased_file_append(&job->file, (struct dio_cargo){records, size});
    free(records);
    if (error) {
        stop_gathering(jobs, job);
        dio_log("cannot write %s: %s. Steps may lack outputs until dartio-operate is run by hand",
                job->file.path, dio_strerror(error));
    }
    return job;
}

void dio_pending_release(struct dio_pending_jobs *jobs, struct dio_pending_job *job)
{
    pthread_mutex_lock(&jobs->lock);
    job->parts_under_way--;
    pthread_mutex_unlock(&jobs->lock);
}

void dio_pending_take_ready(struct dio_pending_jobs *jobs, struct dio_list *ready)
{
    pthread_mutex_lock(&jobs->lock);
    jobs->gathering = NULL;
    dio_list_each (job, &jobs->queue, struct dio_pending_job, in_queue) {
        if (job->parts_under_way == 0)
            dio_list_move_to_end(ready, &job->in_queue);
    }
    pthread_mutex_unlock(&jobs->lock);
    dio_list_each (job, ready, struct dio_pending_job, in_queue)
        dio_leased_file_close(&job->file);
}

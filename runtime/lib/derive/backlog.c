/* Which steps the operators have yet to read. It goes by what is on disk, as --keep does. */

#include "derive/ledger.h"
#include "store/path.h"

/* A pending job stays until all its steps are reconciled, so the statuses tell how far it has got.
 */
static bool is_pending(const struct dio_output *pending_job, const struct dio_outputs *statuses)
{
    bool has_status = false;
    for (size_t i = 0; i < statuses->list.count; i++) {
        const struct dio_output *status = &statuses->list.items[i];
        if (status->state == DIO_OUTPUT_PENDING)
            return true;
        has_status |= strcmp(status->suffix, pending_job->suffix) == 0;
    }
    return !has_status;
}

/* Another user's pending job may never be run. */
bool dio_deriver_needs_step(int root, const char *series, uint64_t number)
{
    if (!dio_path_exists(root, DIO_LEDGER_PENDING_JOBS))
        return false;
    struct dio_step_id step = {series, number};
    struct dio_outputs pending_jobs = {0}, statuses = {0};
    dio_outputs_read_all(root, DIO_LEDGER_PENDING_JOBS, DIO_PENDING_JOB_ENDING, &pending_jobs);
    if (pending_jobs.list.count > 0)
        dio_statuses_read(root, step, &statuses);
    bool pending = false;
    for (size_t i = 0; i < pending_jobs.list.count && !pending; i++) {
        const struct dio_output *pending_job = &pending_jobs.list.items[i];
        pending = pending_job->is_trusted && dio_step_id_compare(pending_job->step, step) == 0 &&
                  is_pending(pending_job, &statuses);
    }
    dio_outputs_free(&pending_jobs);
    dio_outputs_free(&statuses);
    return pending;
}

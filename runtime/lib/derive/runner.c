#include "derive/runner.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/program.h"
#include "store/path.h"

#include <stdio.h>
#include <unistd.h>

#define SCAN_NS (3 * DIO_SECOND_NS) /* for the daemon on duty */
#define RETRY_NS (30 * DIO_SECOND_NS)

void dio_runner_init(struct dio_runner *runner, struct dio_pending_jobs *jobs,
                     const char *directory)
{
    *runner = (struct dio_runner){jobs, directory};
    dio_list_init(&runner->unfinished);
    dio_duty_init(&runner->adopter, jobs->lease, jobs->root, "adopter", DIO_RUNNER_STANDBY_NS);
    char program[PATH_MAX] = "";
    dio_must((int)readlink("/proc/self/exe", program, sizeof program - 1), "/proc/self/exe");
    snprintf(runner->host, sizeof runner->host, "%.*sdartio-operate",
             (int)(dio_path_last_part(program) - program), program);
}

void dio_runner_destroy(struct dio_runner *runner)
{
    dio_duty_leave(&runner->adopter);
    dio_list_each (job, &runner->unfinished, struct dio_pending_job, in_queue)
        free(job);
}

static int run_host(const struct dio_runner *runner, const char *path, int job)
{
    const char *words[] = {runner->host, "--dir", runner->directory, "--owed", path, NULL};
    int status = dio_program_run((struct dio_program){words, job, .inherits_signals = true});
    if (status < 0)
        return dio_fail(status, "cannot run %s: %s", words[0], dio_strerror(status));
    if (dio_path_exists(runner->jobs->root, path))
        return dio_fail(-EIO, "dartio-operate did not finish");
    return 0;
}

/* A pending job names libraries to load, so another daemon's must be this user's. One that is gone
 * has been done. Returns whether nothing is left to do. */
static bool run_job(struct dio_runner *runner, const char *path, bool is_adopted)
{
    int job = dio_ledger_open(runner->jobs->root, path, O_RDONLY);
    if (dio_fs_is_gone(job) || (is_adopted && !dio_is_own_file(job))) {
        dio_fs_close(&job);
        return true;
    }
    int error = job < 0 ? job : run_host(runner, path, job);
    dio_fs_close(&job);
    if (error) {
        dio_log("%s. Its outputs stay pending, and will be tried again", dio_error_text());
        runner->retry_ns = dio_now_ns() + RETRY_NS;
    }
    return !error;
}

/* An operator may take minutes, so the duty goes to a daemon that is idle. */
static void run_own(struct dio_runner *runner, struct dio_list *jobs)
{
    dio_list_each (job, jobs, struct dio_pending_job, in_queue) {
        dio_duty_leave(&runner->adopter);
        dio_list_remove(&job->in_queue);
        if (run_job(runner, job->file.path, false))
            free(job);
        else
            dio_list_move_to_end(&runner->unfinished, &job->in_queue);
    }
}

bool dio_runner_run_ready(struct dio_runner *runner)
{
    struct dio_list ready;
    dio_list_init(&ready);
    dio_pending_take_ready(runner->jobs, &ready);
    bool has_any = !dio_list_empty(&ready);
    run_own(runner, &ready);
    return has_any;
}

/* A job from before there were leases has a random number for a name, which reads as the id of a
 * lease that is gone. */
static int adopt_if_orphan(void *context, const char *entry)
{
    struct dio_runner *runner = context;
    char path[sizeof DIO_LEDGER_PENDING_JOBS + NAME_MAX];
    snprintf(path, sizeof path, DIO_LEDGER_PENDING_JOBS "%s", entry);
    if (dio_lease_judge(runner->jobs->lease, dio_lease_id_in(entry), 0) == DIO_DEAD)
        run_job(runner, path, true);
    return 0;
}

uint64_t dio_runner_scan(struct dio_runner *runner)
{
    struct dio_list again;
    dio_list_init(&again);
    dio_list_move_all(&again, &runner->unfinished);
    run_own(runner, &again);
    if (!dio_duty_hold(&runner->adopter))
        return runner->adopter.next_look_ns;
    int jobs = dio_path_open_parent(runner->jobs->root, DIO_LEDGER_PENDING_JOBS, false);
    if (jobs >= 0)
        dio_path_each_entry(jobs, DIO_PENDING_JOB_ENDING, adopt_if_orphan, runner);
    dio_fs_close(&jobs);
    return dio_now_ns() + SCAN_NS;
}

#include "operate/workers.h"

#include "base/clock.h"
#include "base/units.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* In shared memory. An exit status would not do: an operator may call exit(0). */
struct report {
    bool has_returned;
    int error;
    char reason[DIO_ERROR_TEXT_BYTES];
};

struct process {
    struct dio_worker *worker;
    struct report *report;
    pid_t pid; /* 0 once it has ended */
    uint64_t deadline_ns;
};

static void fail(struct dio_worker *worker, int error)
{
    worker->error = error;
    snprintf(worker->reason, sizeof worker->reason, "%s", dio_error_text());
}

static void start(struct process *process, int (*work)(struct dio_stage stage, void *context),
                  const sigset_t *mask)
{
    struct dio_worker *worker = process->worker;
    pid_t parent = getpid(), pid = fork();
    if (pid < 0) {
        fail(worker, dio_fail_errno("cannot start a process"));
        return;
    }
    setpgid(pid, pid); /* on both sides, so that whatever it starts can be ended with it */
    process->pid = pid;
    process->deadline_ns = dio_now_ns() + worker->stage.which->time_limit_ns;
    if (pid > 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(1);
    signal(SIGTTOU, SIG_IGN);
    sigprocmask(SIG_SETMASK, mask, NULL);
    process->report->error = work(worker->stage, worker->context);
    snprintf(process->report->reason, sizeof process->report->reason, "%s", dio_error_text());
    fflush(NULL);
    process->report->has_returned = true;
    _exit(0);
}

static bool has_ended(pid_t pid)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

static int judge(const struct process *process, bool is_late, int status)
{
    const struct dio_operator *which = process->worker->stage.which;
    const struct report *report = process->report;
    if (report->has_returned)
        return report->error ? dio_fail(report->error, "%s", report->reason) : 0;
    if (is_late)
        return dio_fail(-ETIMEDOUT, "the operator %s was stopped at its time_limit of %s",
                        which->name,
                        dio_format_quantity(which->time_limit_ns, DIO_QUANTITY_NANOSECONDS).text);
    if (WIFSIGNALED(status))
        return dio_fail(-EIO, "the operator %s crashed: %s", which->name,
                        strsignal(WTERMSIG(status)));
    return dio_fail(-EIO, "the operator %s exited, with status %d, instead of returning",
                    which->name, WEXITSTATUS(status));
}

/* Returns the next deadline, or DIO_NEVER if none is left. */
static uint64_t reap(struct process *processes, size_t count, bool all)
{
    uint64_t next_ns = DIO_NEVER;
    for (struct process *each = processes; each < processes + count; each++) {
        if (!each->pid)
            continue;
        bool ended = has_ended(each->pid);
        if (!ended && !all && dio_now_ns() < each->deadline_ns) {
            next_ns = dio_min(next_ns, each->deadline_ns);
            continue;
        }
        int status = 0;
        kill(-each->pid, SIGKILL);
        waitpid(each->pid, &status, 0);
        each->pid = 0;
        int error = judge(each, !ended, status);
        if (error)
            fail(each->worker, error);
    }
    return next_ns;
}

/* A daemon's child has SIGINT and SIGTERM blocked, and leaves them so. */
static sigset_t block_awaited_signals(sigset_t *before)
{
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigprocmask(SIG_BLOCK, NULL, before);
    if (!sigismember(before, SIGTERM)) {
        sigaddset(&awaited, SIGINT);
        sigaddset(&awaited, SIGTERM);
    }
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    return awaited;
}

int dio_workers_run(struct dio_worker *workers, size_t count,
                    int (*work)(struct dio_stage stage, void *context))
{
    struct process processes[DIO_CHAIN_OPERATORS_MAX];
    const size_t shared_bytes = DIO_COUNT(processes) * sizeof(struct report);
    struct report *reports =
        mmap(NULL, shared_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    dio_must(reports == MAP_FAILED ? -1 : 0, "mmap");
    sigset_t before, awaited = block_awaited_signals(&before);
    fflush(NULL);
    for (size_t i = 0; i < count; i++) {
        processes[i] = (struct process){&workers[i], &reports[i]};
        start(&processes[i], work, &before);
    }
    int stop = 0;
    for (uint64_t next_ns; (next_ns = reap(processes, count, stop)) != DIO_NEVER;) {
        struct timespec rest = dio_timespec(next_ns - dio_min(next_ns, dio_now_ns()));
        int taken = sigtimedwait(&awaited, NULL, &rest);
        stop = taken == SIGINT || taken == SIGTERM ? taken : 0;
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    munmap(reports, shared_bytes);
    return stop;
}

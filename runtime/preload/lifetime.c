#include "preload/lifetime.h"

#include "preload/deferred.h"
#include "preload/files.h"
#include "preload/fortran.h"
#include "preload/guard.h"
#include "preload/report.h"
#include "preload/wrap.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define SECOND_NS 1000000000L
#define WATCH_INTERVAL_NS (SECOND_NS / 20)
#define DYING_DRAIN_MAX_S 300
#define DYING_FINALIZE_MAX_S 2

const char CHILD[] = "a child process was started while it was open";

static bool waits_in_fsync;
static unsigned suspensions;
static const char *suspension_reason;
static sem_t work;
static _Atomic pid_t worker_process; /* 0 without a worker */
static atomic_bool dying, drained, finalized;

bool fsync_waits(void)
{
    return waits_in_fsync;
}

void wake_worker(void)
{
    sem_post(&work);
}

/* While a file is open, another process may come to want it. */
static void rest(void)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += WATCH_INTERVAL_NS;
    until.tv_sec += until.tv_nsec / SECOND_NS;
    until.tv_nsec %= SECOND_NS;
    unlock();
    if (files_open())
        sem_timedwait(&work, &until);
    else
        sem_wait(&work);
    lock();
}

static void *run_worker(void *unused)
{
    lock();
    while (dart.client && (!dying || deferred_pending())) {
        if (deferred_pending())
            deferred_advance();
        else
            rest();
        files_hand_over_wanted();
    }
    if (!dying) {
        worker_process = 0;
        unlock();
        return unused;
    }
    files_abandon();
    drained = true;
    client_stop();
    finalized = true;
    return unused;
}

/* The worker may need a lock of libc's that the interrupted code holds, hence the limits. */
static void await_flag(const atomic_bool *flag, int limit_s)
{
    for (int waited_ms = 0; !*flag && worker_process && waited_ms < 1000 * limit_s; waited_ms++)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

void offloading_die(void)
{
    if (worker_process != getpid() || is_inside())
        return;
    dying = true;
    wake_worker();
    await_flag(&drained, DYING_DRAIN_MAX_S);
    await_flag(&finalized, DYING_FINALIZE_MAX_S);
}

bool offloading_is_suspended(void)
{
    return suspensions > 0 || dying;
}

/* Other threads run during the wait, but add no file and no deferred operation. */
static void suspend(const char *reason)
{
    suspensions++;
    suspension_reason = reason ? reason : "the process is ending";
    files_hand_over(NULL, reason);
    deferred_await_own();
}

void offloading_suspend(const char *reason)
{
    if (is_inside() || !names_configured())
        return;
    enter();
    suspend(reason);
    leave();
}

void offloading_resume(void)
{
    if (is_inside() || !names_configured())
        return;
    enter();
    suspensions -= suspensions > 0;
    leave();
}

bool offloading_stop(const char *reason)
{
    if (is_inside() || !names_configured())
        return true;
    enter();
    suspend(reason);
    client_stop();
    wake_worker();
    leave();
    return !report_any_failure();
}

static void drain_at_exit(int status, void *unused)
{
    (void)unused;
    if (files_open()) {
        fortran_flush_units();
        fcloseall(); /* in glibc, just the flush that exit is about to make */
    }
    if (!offloading_stop(NULL) && status == 0)
        exit(EXIT_FAILURE); /* glibc goes on with the remaining handlers */
}

static void drain_at_quick_exit(void)
{
    if (!offloading_stop(NULL))
        _exit(EXIT_FAILURE);
}

const char *offloading_start(void)
{
    static bool hooked;
    if (suspensions > 0)
        return suspension_reason;
    if (dying || report_any_failure())
        return "an earlier file was not saved, or the process is ending";
    const char *refusal = client_start();
    if (refusal)
        return refusal;
    if (!hooked) { /* after the client's libraries have added theirs, so as to run before those */
        hooked = on_exit(drain_at_exit, NULL) == 0 && at_quick_exit(drain_at_quick_exit) == 0;
        signals_arm();
    }
    pthread_t worker;
    if (hooked && !worker_process && pthread_create(&worker, NULL, run_worker, NULL) == 0) {
        pthread_detach(worker);
        worker_process = getpid();
    }
    return worker_process ? NULL : "no thread can be started";
}

static void before_fork(void)
{
    offloading_suspend(CHILD);
}

/* The parent had no file open and no deferred operation, so only its threads and its client are to
 * forget. */
static void start_afresh(void)
{
    guard_reset_after_fork();
    report_reset_after_fork();
    sem_init(&work, 0, 0);
    dart.client = NULL;
    worker_process = 0;
    suspensions = 0;
    dying = false;
}

__attribute__((constructor)) static void configure(void)
{
    enter();
    find_all_symbols();
    report_configure();
    sem_init(&work, 0, 0);
    const char *fsync_mode = getenv("DARTIO_FSYNC");
    waits_in_fsync = !fsync_mode || strcmp(fsync_mode, "order") != 0;
    if (waits_in_fsync && fsync_mode && fsync_mode[0] && strcmp(fsync_mode, "wait") != 0)
        report_say("DARTIO_FSYNC must be order or wait; taking wait");
    if (names_configure())
        pthread_atfork(before_fork, offloading_resume, start_afresh);
    leave();
}

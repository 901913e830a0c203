#include "preload/guard.h"

#include "preload/wrap.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#define SHORTEST_SLEEP_NS 100000L
#define SLEEP_DOUBLINGS_MAX 8

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static _Thread_local struct {
    bool inside;
    int error_number, cancel_state;
    sigset_t signal_mask;
} thread __attribute__((tls_model("initial-exec")));

bool is_inside(void)
{
    return thread.inside;
}

void lock(void)
{
    pthread_mutex_lock(&mutex);
}

void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

/* With signals held back, a handler may itself write a checkpoint, or exit. */
void enter(void)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &thread.signal_mask);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &thread.cancel_state);
    thread.error_number = errno;
    thread.inside = true;
    lock();
}

void leave(void)
{
    unlock();
    thread.inside = false;
    errno = thread.error_number;
    pthread_setcancelstate(thread.cancel_state, NULL);
    pthread_sigmask(SIG_SETMASK, &thread.signal_mask, NULL);
}

long leave_with(long result)
{
    leave();
    if (result >= 0 || result == PASS)
        return result;
    errno = (int)-result;
    return -1;
}

void back_off(unsigned round)
{
    unsigned doublings = round < SLEEP_DOUBLINGS_MAX ? round : SLEEP_DOUBLINGS_MAX;
    unlock();
    nanosleep(&(struct timespec){.tv_nsec = SHORTEST_SLEEP_NS << doublings}, NULL);
    lock();
}

void guard_reset_after_fork(void)
{
    pthread_mutex_init(&mutex, NULL);
}

struct start {
    void *(*run)(void *);
    void *argument;
};

static void *run_inside(void *boxed)
{
    struct start start = *(struct start *)boxed;
    free(boxed);
    thread.inside = true;
    return start.run(start.argument);
}

WRAP(int, pthread_create,
     (pthread_t * created, const pthread_attr_t *attributes, void *(*run)(void *), void *argument))
{
    if (!thread.inside)
        return REAL(pthread_create)(created, attributes, run, argument);
    struct start *start = malloc(sizeof *start);
    if (!start)
        return EAGAIN;
    *start = (struct start){run, argument};
    int error = REAL(pthread_create)(created, attributes, run_inside, start);
    if (error)
        free(start);
    return error;
}

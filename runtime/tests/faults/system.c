/* Threads, clocks and entropy for a simulated process. CMakeLists.txt lists the calls. */
#include "process.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

/* Clocks. */

static uint64_t origin_ns(clockid_t clock)
{
    const struct node *node = this_process->node;
    return clock == CLOCK_REALTIME ? node->unix_time_ns : node->uptime_ns;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    uint64_t time_ns = origin_ns(clock) + ++now_ns;
    *time = (struct timespec){(time_t)(time_ns / DIO_SECOND_NS), (long)(time_ns % DIO_SECOND_NS)};
    return 0;
}

/* All of the runtime's deadlines are monotonic. */
static uint64_t due_ns(const struct timespec *deadline)
{
    uint64_t time_ns = (uint64_t)deadline->tv_sec * DIO_SECOND_NS + (uint64_t)deadline->tv_nsec;
    return time_ns - dio_min(time_ns, origin_ns(CLOCK_MONOTONIC));
}

void __wrap_dio_sleep_until(uint64_t deadline_ns)
{
    task_wait(NULL, deadline_ns - dio_min(deadline_ns, origin_ns(CLOCK_MONOTONIC)));
}

/* Threads. */

int __wrap_dio_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                            void *argument)
{
    (void)name;
    *thread = (pthread_t)task_start(run, argument);
    return 0;
}

int __wrap_pthread_join(pthread_t thread, void **result)
{
    void *returned = task_join((struct task *)thread);
    if (result)
        *result = returned;
    return 0;
}

/* A mutex begins with its owner. One that has just been initialised has zeros there. */
struct __attribute__((may_alias)) mutex {
    struct task *owner;
    uint32_t waiters;
};

static struct mutex *simulated(pthread_mutex_t *mutex)
{
    return (struct mutex *)mutex;
}

int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    if (simulated(mutex)->owner)
        return EBUSY;
    simulated(mutex)->owner = task_self();
    return 0;
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    require(simulated(mutex)->owner != task_self(), "no hangs: a thread locks a mutex twice");
    if (one_in(8)) /* it is preempted */
        task_wait(NULL, now_ns);
    while (__wrap_pthread_mutex_trylock(mutex) != 0) {
        simulated(mutex)->waiters++;
        task_wait(mutex, DIO_NEVER);
        simulated(mutex)->waiters--;
    }
    return 0;
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    require(simulated(mutex)->owner == task_self(), "a thread unlocks a mutex that it lacks");
    simulated(mutex)->owner = NULL;
    if (simulated(mutex)->waiters > 0)
        process_signal_one(this_process, mutex);
    return 0;
}

static int await(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline_ns)
{
    __wrap_pthread_mutex_unlock(mutex);
    bool is_signalled = task_wait(condition, deadline_ns);
    __wrap_pthread_mutex_lock(mutex);
    return is_signalled ? 0 : ETIMEDOUT;
}

int __wrap_pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    return await(condition, mutex, DIO_NEVER);
}

int __wrap_pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                  const struct timespec *deadline)
{
    return await(condition, mutex, due_ns(deadline));
}

int __wrap_pthread_cond_signal(pthread_cond_t *condition)
{
    process_signal_one(this_process, condition);
    return 0;
}

int __wrap_pthread_cond_broadcast(pthread_cond_t *condition)
{
    process_signal_all(this_process, condition);
    return 0;
}

/* The rest. */

int __wrap_getentropy(void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)random_u64();
    return 0;
}

uint64_t __wrap_dio_descriptor_limit(void)
{
    return this_process->descriptor_limit;
}

void __wrap_dio_log(const char *format, ...)
{
    if (!tracing)
        return;
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    trace(this_process->name, "says: %s", text);
}

#include "base/clock.h"

#include <errno.h>
#include <limits.h>
#include <time.h>

struct timespec dio_timespec(uint64_t time_ns)
{
    return (struct timespec){(time_t)(time_ns / DIO_SECOND_NS), (long)(time_ns % DIO_SECOND_NS)};
}

uint64_t dio_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * DIO_SECOND_NS + (uint64_t)now.tv_nsec;
}

double dio_unix_time_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int dio_ms_until(uint64_t deadline_ns)
{
    if (deadline_ns == DIO_NEVER)
        return -1;
    uint64_t left_ns = deadline_ns - dio_min(deadline_ns, dio_now_ns());
    return (int)dio_min((left_ns + DIO_MILLISECOND_NS - 1) / DIO_MILLISECOND_NS, INT_MAX);
}

void dio_sleep_until(uint64_t deadline_ns)
{
    struct timespec deadline = dio_timespec(deadline_ns);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL) == EINTR)
        continue;
}

void dio_cond_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool dio_cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ns)
{
    if (deadline_ns == DIO_NEVER)
        return pthread_cond_wait(condition, lock) == 0;
    struct timespec deadline = dio_timespec(deadline_ns);
    return pthread_cond_timedwait(condition, lock, &deadline) == 0;
}

#pragma once

#include "core/base.h"

#include <pthread.h>

/* Monotonic: the time that drivers give to the core. */
uint64_t dio_now_ns(void);

/* Unix time, for result files that several processes share. */
double dio_unix_time_s(void);

/* For poll: rounded up, and -1 for DIO_NEVER. */
int dio_ms_until(uint64_t deadline_ns);

struct timespec dio_timespec(uint64_t time_ns);

void dio_sleep_until(uint64_t deadline_ns);

void dio_cond_init(pthread_cond_t *condition);

/* Returns false once the deadline, which may be DIO_NEVER, has passed. */
bool dio_cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ns);

#include "base/environment.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void unlock_in_child(void)
{
    pthread_mutex_init(&lock, NULL);
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, unlock_in_child);
}

static void take_lock(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&lock);
}

const char *dio_getenv(const char *name)
{
    take_lock();
    const char *value = getenv(name);
    pthread_mutex_unlock(&lock);
    return value;
}

void dio_setenv(const char *name, const char *value)
{
    take_lock();
    if (value)
        setenv(name, value, 1);
    else
        unsetenv(name);
    pthread_mutex_unlock(&lock);
}

#include "client/close_on_fork.h"

#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct dio_list entries;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static void close_in_child(void)
{
    dio_list_each (entry, &entries, struct dio_close_on_fork, in_process)
        close(entry->fd);
    dio_list_init(&entries);
    unlock();
}

static void watch_forks(void)
{
    dio_list_init(&entries);
    pthread_atfork(lock, unlock, close_in_child);
}

void dio_close_on_fork_begin(struct dio_close_on_fork *entry, int fd)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    entry->fd = fd;
    dio_list_init(&entry->in_process);
    lock();
    dio_list_move_to_end(&entries, &entry->in_process);
    unlock();
}

void dio_close_on_fork_end(struct dio_close_on_fork *entry)
{
    lock();
    if (entry->in_process.next)
        dio_list_remove(&entry->in_process);
    unlock();
}

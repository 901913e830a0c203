#include "workload/barrier.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    ALL_STEPS = 0 /* as a lock's length */
};

static bool lock_steps(int fd, short type, uint64_t first, uint64_t count)
{
    struct flock range = {
        .l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)first, .l_len = (off_t)count};
    while (fcntl(fd, F_OFD_SETLKW, &range) != 0) {
        if (errno != EINTR)
            return false;
    }
    return true;
}

int barrier_open(struct barrier *barrier, const char *path, uint64_t members)
{
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return dio_fail_errno("cannot open %s", path);
    if (!lock_steps(fd, F_RDLCK, 1, ALL_STEPS)) {
        int error = dio_fail_errno("cannot lock %s", path);
        close(fd);
        return error;
    }
    *barrier = (struct barrier){.fd = fd, .members = members, .step = 1};
    pthread_mutex_init(&barrier->lock, NULL);
    pthread_cond_init(&barrier->passed, NULL);
    return 0;
}

void barrier_close(struct barrier *barrier)
{
    pthread_cond_destroy(&barrier->passed);
    pthread_mutex_destroy(&barrier->lock);
    close(barrier->fd);
}

/* The last thread to arrive waits for the other processes, on behalf of all. */
static void pass_if_all_arrived(struct barrier *barrier)
{
    if (barrier->arrivals < barrier->members)
        return;
    int fd = barrier->fd;
    uint64_t step = barrier->step;
    bool passed = barrier->members == 0
                      ? lock_steps(fd, F_UNLCK, step, ALL_STEPS)
                      : lock_steps(fd, F_UNLCK, step, 1) && lock_steps(fd, F_WRLCK, step, 1) &&
                            lock_steps(fd, F_UNLCK, step, 1);
    if (!passed)
        dio_log("cannot lock the barrier's file: %s", dio_strerror(-errno));
    barrier->failed |= !passed;
    barrier->arrivals = 0;
    barrier->step++;
    pthread_cond_broadcast(&barrier->passed);
}

bool barrier_wait(struct barrier *barrier)
{
    pthread_mutex_lock(&barrier->lock);
    uint64_t step = barrier->step;
    barrier->arrivals++;
    pass_if_all_arrived(barrier);
    while (barrier->step == step)
        pthread_cond_wait(&barrier->passed, &barrier->lock);
    bool failed = barrier->failed;
    pthread_mutex_unlock(&barrier->lock);
    return !failed;
}

void barrier_leave(struct barrier *barrier)
{
    pthread_mutex_lock(&barrier->lock);
    barrier->members--;
    pass_if_all_arrived(barrier);
    pthread_mutex_unlock(&barrier->lock);
}

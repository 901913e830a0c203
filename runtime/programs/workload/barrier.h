/* Where the clients of all processes wait for each other after a step.
 *
 * Each process holds a read lock on one byte of a shared file for every step that it has yet to
 * finish, so a step is over when its byte can be locked for writing. The kernel drops the locks of
 * a process that dies, which therefore holds nobody up and leaves no state behind. */
#pragma once

#include "core/base.h"

#include <pthread.h>

struct barrier {
    int fd;
    pthread_mutex_t lock;
    pthread_cond_t passed;
    uint64_t members, arrivals; /* threads of this process */
    uint64_t step;              /* the one that they are in */
    bool failed;
};

/* A process takes part from this call on. Fails with a message. */
int barrier_open(struct barrier *barrier, const char *path, uint64_t members);
void barrier_close(struct barrier *barrier);

/* Returns false once the file could not be locked, which is logged. */
bool barrier_wait(struct barrier *barrier);

/* For a member that will wait no more. */
void barrier_leave(struct barrier *barrier);

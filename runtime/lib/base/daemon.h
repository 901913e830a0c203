/* What the server and the receiver have in common as processes. Unlike the client library they may
 * exit when the system fails them: their clients will send everything again. */
#pragma once

#include "core/base.h"

#include <pthread.h>

/* Raises the descriptor limit, ignores the signals that would turn an I/O error into death, and
 * returns a descriptor that becomes readable on SIGTERM or SIGINT. Call it before any thread. */
int dio_daemon_start(void);

/* Takes the signal. The next one ends the process at once. */
void dio_daemon_take_signal(int signal_fd);

/* The same for a daemon that must outlive an application, though a batch system signals them both.
 * It heeds no signal, and the descriptor becomes readable when standard input ends, which it also
 * does if the daemon's starter is killed. Exits with 2 unless that is a pipe or a socket. */
int dio_daemon_start_on_lifeline(void);

uint64_t dio_descriptor_limit(void);

/* Logs the thread's error text and exits. */
_Noreturn void dio_die(int status);

/* Returns `result`, unless it says that the system call `what` failed. */
int dio_must(int result, const char *what);

/* Zeroed. */
void *dio_must_allocate(size_t size);

/* realloc. What is added is not zeroed. */
void *dio_must_grow(void *memory, size_t size);

pthread_t dio_must_start_thread(const char *name, void *(*run)(void *), void *argument);
int dio_must_open_event(void);

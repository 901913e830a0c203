/*
 * Python's signal handlers, run while its main thread waits in a call. Python runs them only when
 * it is asked to, and only they can tell whether a signal is to end the call.
 *
 * A handler may take any time, and may call the library. The call that it runs within is
 * *suspended* until it returns.
 */
#pragma once

#include <dartio.h>
#include <pthread.h>
#include <stdbool.h>

struct dio_request;

/* Of Python's stable ABI, which libdartio does not link. ctypes would swallow an exception in a
 * callback that was written in Python. */
struct dio_python_calls {
    int (*gil_ensure)(void);
    void (*gil_release)(int state);
    int (*check_signals)(void);
    void (*fetch_error)(void **type, void **value, void **traceback);
    void (*restore_error)(void *type, void *value, void *traceback);
};

struct dio_suspension {
    struct dio_suspension *outer; /* the thread's, which may be of another client */
    dart_client *client;
    struct dio_request *requests;
    size_t count;
    bool is_being_served; /* the progress thread copies a delivery for it */
};

/* Zeroed, it is of a client that is not Python's. */
struct dio_python {
    struct dio_python_calls calls;
    pthread_t main_thread;
    uint64_t signals_due_ns;
    struct dio_suspension *suspended; /* the innermost */
    bool is_closing;
};

/* Hold the lock for these three. */

bool dio_signals_are_due(const dart_client *client);

/* dio_wait_for_change without a deadline. `requests` are those that the thread waits for, if any.
 * If it gives -EINTR, the call must end with an error. */
int dio_wait_or_be_interrupted(dart_client *client, struct dio_request *requests, size_t count);

/* The same for a thread without requests, and with -ETIMEDOUT at the deadline. */
int dio_wait_until_or_be_interrupted(dart_client *client, uint64_t deadline_ns);

/* For the Python package alone. */

int dart_python_adopt(dart_client *client, const struct dio_python_calls *calls,
                      unsigned long main_thread);

/* Raises what a handler raised within this thread's last call, if anything. Hold the GIL. */
void dart_python_raise(void);

/* Whether this thread is in a handler, within a call on the client, which may have been freed. */
int dart_python_is_suspended(const dart_client *client);

/* dart_next_step, which dart_python_dismiss_followers ends with -EINTR, now and from then on. */
int dart_python_next_step(dart_client *client, const char *series, uint64_t after, double seconds,
                          uint64_t *step, uint32_t *writers);
int dart_python_dismiss_followers(dart_client *client);

/* The waiting of dart_finalize, which can be interrupted and taken up again. */
int dart_python_drain(dart_client *client);

/* What dart_finalize does to open streams, and what it returns; but it frees nothing, for a
 * suspended call still needs it. The closed streams have been waited for. */
int dart_python_conclude(dart_client *client);

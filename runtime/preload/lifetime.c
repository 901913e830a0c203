/* The start and the end of a process. A signal needs nothing: the server finishes for the dead. */
#include "preload/lifetime.h"

#include "base/clock.h"
#include "base/error.h"
#include "preload/descriptors.h"
#include "preload/error_texts.h"
#include "preload/settings.h"
#include "preload/status.h"
#include "preload/trace.h"
#include "preload/wrap.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool is_writers_child;

int drain(const char *call)
{
    if (is_inside || !scope_is_configured() || is_borrowing_process())
        return 0;
    enter(call);
    int error = cache_has_deferred() ? cache_await_all(NULL) : 0;
    if (error)
        say("not all that this process wrote was saved: %s", dio_strerror(error));
    descriptors_end_bursts();
    trace_finish(dio_now_ns() - call_start_ns(), cache_lag_max_ns(), error != 0);
    leave();
    return error;
}

/* A process that has written nothing may go on, as a job's script must to report the failure. */
int await_turn_to_start(const char *call)
{
    int error = await_everything(call);
    return cache_has_deferred() || is_writers_child ? error : 0;
}

/* This was registered before main began, so it runs after every destructor, libgfortran's among
 * them. All that exit still has to do is what fcloseall does. */
static void at_exit(int status, void *unused)
{
    (void)unused;
    fcloseall();
    if (drain("exit") != 0 && status == 0) {
        is_inside = true;
        _exit(EXIT_FAILURE);
    }
}

static void in_forked_child(void)
{
    int error_number = errno;
    is_inside = true;
    is_writers_child |= cache_has_deferred();
    guard_adopt_process();
    cache_forget_after_fork();
    descriptors_forget_after_fork();
    trace_start(dio_now_ns());
    is_inside = false;
    errno = error_number;
}

static void start_intercepting(uint64_t loaded_ns)
{
    guard_adopt_process();
    trace_start(loaded_ns);
    scope_configure();
    cache_attach();
    if (!hook_stdio())
        cache_refuse_from_now_on("this C library's streams cannot be intercepted");
    descriptors_start();
    pthread_atfork(NULL, NULL, in_forked_child);
    on_exit(at_exit, NULL);
    trace_started();
}

/* With a bad setting the program must not run: the job's other processes may be intercepted. */
__attribute__((constructor)) static void start(void)
{
    int error_number = errno; /* C promises main a zero */
    uint64_t loaded_ns = dio_now_ns();
    is_inside = true;
    find_all_symbols();
    error_texts_start();
    if (settings_read() != 0) {
        say("%s", dio_error_text());
        _exit(2);
    }
    if (settings.globs)
        start_intercepting(loaded_ns);
    is_inside = false;
    errno = error_number;
}

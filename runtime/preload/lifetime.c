/* The start and the end of a process. A signal needs nothing: the server finishes for the dead. */
#include "preload/lifetime.h"

#include "base/clock.h"
#include "base/error.h"
#include "preload/descriptors.h"
#include "preload/settings.h"
#include "preload/trace.h"
#include "preload/wrap.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

bool drain(const char *call)
{
    if (is_inside || !scope_is_configured() || is_borrowing_process())
        return true;
    enter(call);
    int error = cache_has_deferred() ? cache_await_all(NULL) : 0;
    if (error)
        say("not all that this process wrote was saved: %s", dio_strerror(error));
    descriptors_end_bursts();
    trace_finish(dio_now_ns() - call_start_ns(), cache_lag_max_ns(), error != 0);
    leave();
    return !error;
}

/* This was registered before main began, so it runs after every destructor, libgfortran's among
 * them. All that exit still has to do is what fcloseall does. */
static void at_exit(int status, void *unused)
{
    (void)unused;
    fcloseall();
    if (!drain("exit") && status == 0) {
        is_inside = true;
        _exit(EXIT_FAILURE);
    }
}

static void in_forked_child(void)
{
    is_inside = true;
    guard_adopt_process();
    cache_forget_after_fork();
    descriptors_forget_after_fork();
    trace_start(dio_now_ns());
    is_inside = false;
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
    uint64_t loaded_ns = dio_now_ns();
    is_inside = true;
    find_all_symbols();
    if (settings_read() != 0) {
        say("%s", dio_error_text());
        _exit(2);
    }
    if (settings.globs)
        start_intercepting(loaded_ns);
    is_inside = false;
}

#include "preload/guard.h"

#include "base/clock.h"
#include "preload/trace.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define TEXT_MAX_BYTES 2048

_Thread_local bool is_inside;

static _Thread_local struct {
    const char *call;
    uint64_t start_ns;
    int error_number, cancel_state;
    sigset_t signal_mask;
} thread __attribute__((tls_model("initial-exec")));

static pid_t process_id;

void enter(const char *call)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &thread.signal_mask);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &thread.cancel_state);
    thread.error_number = errno;
    thread.call = call;
    thread.start_ns = dio_now_ns();
    is_inside = true;
}

const char *current_call(void)
{
    return thread.call;
}

uint64_t call_start_ns(void)
{
    return thread.start_ns;
}

void leave(void)
{
    trace_call_ended(dio_now_ns() - thread.start_ns);
    is_inside = false;
    errno = thread.error_number;
    pthread_setcancelstate(thread.cancel_state, NULL);
    pthread_sigmask(SIG_SETMASK, &thread.signal_mask, NULL);
}

long leave_with(long result)
{
    leave();
    if (result >= 0 || result == PASS)
        return result;
    errno = (int)-result;
    return -1;
}

void become_killable(void)
{
    sigset_t mask = thread.signal_mask;
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) != 0 || action.sa_handler != SIG_DFL)
            sigaddset(&mask, number);
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

bool is_borrowing_process(void)
{
    return getpid() != process_id;
}

void guard_adopt_process(void)
{
    process_id = getpid();
}

long or_errno(long result)
{
    return result < 0 ? -errno : result;
}

void say(const char *format, ...)
{
    char text[TEXT_MAX_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct iovec line[] = {{"dartio: ", 8}, {text, strlen(text)}, {"\n", 1}};
    (void)!writev(STDERR_FILENO, line, 3);
}

#include "base/daemon.h"

#include "base/error.h"
#include "base/options.h"
#include "base/system.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

static sigset_t stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    return signals;
}

static void prepare_process(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    /* Left to adapt, malloc keeps the large buffers of recovery, once for every link's thread. */
    mallopt(M_MMAP_THRESHOLD, 64 * DIO_KIB);

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

int dio_daemon_start(void)
{
    prepare_process();
    sigset_t signals = stop_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return dio_must(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd");
}

void dio_daemon_take_signal(int signal_fd)
{
    struct signalfd_siginfo taken;
    while (read(signal_fd, &taken, sizeof taken) > 0)
        continue;
    sigset_t signals = stop_signals();
    signal(SIGTERM, SIG_DFL);
    signal(SIGINT, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

/* Blocked, for a library may install a handler over SIG_IGN. Faults must still be reported. */
static void block_signals(void)
{
    const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    sigset_t signals;
    sigfillset(&signals);
    for (size_t i = 0; i < DIO_COUNT(faults); i++)
        sigdelset(&signals, faults[i]);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

int dio_daemon_start_on_lifeline(void)
{
    struct stat input;
    if (fstat(STDIN_FILENO, &input) != 0 || !(S_ISFIFO(input.st_mode) || S_ISSOCK(input.st_mode)))
        dio_exit_usage("--lifeline: standard input must be a pipe, whose end stops this daemon");
    prepare_process();
    block_signals();
    int ended = dio_must(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    struct epoll_event hang_up = {EPOLLHUP | EPOLLRDHUP};
    dio_must(epoll_ctl(ended, EPOLL_CTL_ADD, STDIN_FILENO, &hang_up), "epoll_ctl");
    return ended;
}

uint64_t dio_descriptor_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

void dio_die(int status)
{
    dio_log("%s", dio_error_text());
    _exit(status); /* other threads may be inside libraries that exit() would take down */
}

int dio_must(int result, const char *what)
{
    if (result >= 0)
        return result;
    dio_fail_errno("%s", what);
    dio_die(1);
}

static void *must_have(void *memory)
{
    if (memory)
        return memory;
    dio_fail(-ENOMEM, "out of memory");
    dio_die(1);
}

void *dio_must_allocate(size_t size)
{
    return must_have(calloc(1, size));
}

void *dio_must_grow(void *memory, size_t size)
{
    return must_have(realloc(memory, size));
}

pthread_t dio_must_start_thread(const char *name, void *(*run)(void *), void *argument)
{
    pthread_t thread;
    if (dio_thread_start(&thread, name, run, argument) != 0)
        dio_die(1);
    return thread;
}

int dio_must_open_event(void)
{
    return dio_must(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd");
}

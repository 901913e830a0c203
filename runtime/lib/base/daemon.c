#include "os/daemon.h"

#include "os/admission.h"
#include "os/clock.h"
#include "os/error.h"
#include "os/options.h"
#include "os/system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROBE_NS DIO_SECOND_NS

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

void *dio_must_allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (memory)
        return memory;
    dio_fail(-ENOMEM, "out of memory");
    dio_die(1);
}

int dio_contact_lock(const char *path)
{
    char lock_path[PATH_MAX];
    snprintf(lock_path, sizeof lock_path, "%s.lock", path);
    int lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (lock < 0)
        return dio_fail_errno("cannot write beside the contact file %s", path);
    /* A file system without locks leaves only servers that start in the same instant at risk. */
    flock(lock, LOCK_EX);
    return lock;
}

/* A secret that others could read or have planted is no secret. */
static bool is_private(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_uid == geteuid() && (status.st_mode & 077) == 0;
}

static void probe_addresses(struct dio_inheritance *inheritance)
{
    struct dio_contact *contact = &inheritance->contact;
    for (size_t i = contact->address_count; i-- > 0;) {
        struct dio_channel channel;
        int error = dio_call(&channel, contact->addresses[i].text, &contact->credentials,
                             dio_now_ns() + PROBE_NS);
        dio_channel_close(&channel);
        inheritance->answering += !error;
        if (dio_call_found_nobody(error)) {
            dio_contact_remove(contact, i);
            inheritance->dead++;
        }
    }
}

int dio_contact_inherit(const char *path, enum dio_role role, struct dio_inheritance *inheritance)
{
    *inheritance = (struct dio_inheritance){0};
    struct dio_contact *contact = &inheritance->contact;
    int error = dio_contact_read(path, role, contact);
    if (error && error != -ENOENT)
        return dio_fail(error, "%s; remove it or choose another path", dio_error_text());
    if (!error) {
        inheritance->last_address = contact->addresses[0];
        probe_addresses(inheritance);
        if (inheritance->answering > 0 || is_private(path))
            return 0;
        dio_log("%s is not private (mode 0600), so its secret is replaced", path);
        dio_contact_free(contact);
    }
    contact->role = role;
    dio_random_fill(&contact->credentials, sizeof contact->credentials);
    return 0;
}

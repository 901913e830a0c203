#include "copy/progress.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/system.h"
#include "base/units.h"
#include "net/socket.h"

#include <ctype.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define REDRAW_NS (200 * DIO_MILLISECOND_NS)
#define ERASE_LINE "\r\033[K"

enum {
    BAR_CELLS = 20,
    RATE_SAMPLES = 25, /* the rate shown is that of the last five seconds */
};

struct sample {
    uint64_t time_ns, sent_bytes;
};

static struct dio_quantity_text size_text(uint64_t bytes)
{
    return dio_format_quantity(bytes, DIO_QUANTITY_BYTES);
}

static struct sample sample_now(const struct progress *progress)
{
    return (struct sample){dio_now_ns(), progress->sent_bytes};
}

static uint64_t bytes_per_s(struct sample from, struct sample to)
{
    return (uint64_t)((double)(to.sent_bytes - from.sent_bytes) * 1e9 /
                      (double)dio_max(1, to.time_ns - from.time_ns));
}

static struct dio_quantity_text time_left(uint64_t bytes, uint64_t rate)
{
    struct dio_quantity_text left = {"-:--:--"};
    uint64_t seconds = rate ? (bytes + rate - 1) / rate : 0;
    if (rate)
        snprintf(left.text, sizeof left.text, "%" PRIu64 ":%02d:%02d", seconds / 3600,
                 (int)(seconds / 60 % 60), (int)(seconds % 60));
    return left;
}

/* A line that wrapped could not be erased. */
static void draw(const struct progress *progress, uint64_t rate)
{
    uint64_t done = progress->done_bytes, total = dio_max(progress->total_bytes, done);
    double share = total ? (double)done / (double)total : 0;
    char line[192];
    snprintf(line, sizeof line, "%3d%% [%-*.*s] %s of %s  %s  %s left", (int)(100 * share),
             BAR_CELLS, (int)(BAR_CELLS * share), "####################", size_text(done).text,
             size_text(total).text, dio_format_quantity(rate, DIO_QUANTITY_BYTES_PER_S).text,
             time_left(total - done, rate).text);
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    fprintf(stderr, ERASE_LINE "%.*s", window.ws_col ? window.ws_col - 1 : (int)sizeof line, line);
}

static void print_last_line(const struct progress *progress)
{
    struct sample start = {progress->started_ns}, now = sample_now(progress);
    if (progress->has_bar)
        fputs(ERASE_LINE, stderr);
    uint64_t files = progress->sent_files;
    printf("sent %" PRIu64 " file%s (%s), skipped %" PRIu64 " (%s), resumed %" PRIu64 " (%s kept)",
           files, files == 1 ? "" : "s", size_text(now.sent_bytes).text,
           (uint64_t)progress->skipped_files, size_text(progress->skipped_bytes).text,
           (uint64_t)progress->resumed_files, size_text(progress->resumed_bytes).text);
    if (progress->left_out)
        printf(", left out %" PRIu64, (uint64_t)progress->left_out);
    if (progress->failures)
        printf(", FAILED %" PRIu64, (uint64_t)progress->failures);
    printf(" in %.2f s, %s\n", (double)(now.time_ns - start.time_ns) / 1e9,
           dio_format_quantity(bytes_per_s(start, now), DIO_QUANTITY_BYTES_PER_S).text);
    fflush(stdout);
}

/* There is nothing to tidy: the receiver keeps what it has. Dying of the signal itself tells a
 * shell to stop its loop too. */
static _Noreturn void die_of_signal(struct progress *progress)
{
    struct signalfd_siginfo caught = {.ssi_signo = SIGINT};
    if (read(progress->signal_fd, &caught, sizeof caught) < 0)
        caught.ssi_signo = SIGINT;
    progress_say(progress, "interrupted; the same command goes on from here");
    print_last_line(progress);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, (int)caught.ssi_signo);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    raise((int)caught.ssi_signo);
    _exit(128 + (int)caught.ssi_signo);
}

static void *run(void *argument)
{
    struct progress *progress = argument;
    struct sample samples[RATE_SAMPLES];
    for (size_t taken = 0;; taken++) {
        struct sample now = samples[taken % RATE_SAMPLES] = sample_now(progress);
        size_t oldest = taken < RATE_SAMPLES ? 0 : (taken + 1) % RATE_SAMPLES;
        if (progress->has_bar)
            draw(progress, bytes_per_s(samples[oldest], now));
        struct pollfd watched[] = {{progress->signal_fd, POLLIN}, {progress->stop_event, POLLIN}};
        dio_poll_until(watched, DIO_COUNT(watched),
                       progress->has_bar ? now.time_ns + REDRAW_NS : DIO_NEVER);
        if (watched[1].revents)
            return NULL;
        if (watched[0].revents)
            die_of_signal(progress);
    }
}

void progress_start(struct progress *progress, int signal_fd)
{
    *progress = (struct progress){.has_bar = isatty(STDERR_FILENO),
                                  .signal_fd = signal_fd,
                                  .stop_event = dio_must_open_event(),
                                  .started_ns = dio_now_ns()};
    progress->thread = dio_must_start_thread("progress", run, progress);
}

void progress_say(struct progress *progress, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    dio_must(vasprintf(&text, format, arguments), "vasprintf");
    va_end(arguments);
    for (char *letter = text; *letter; letter++) {
        if (iscntrl((unsigned char)*letter))
            *letter = '?';
    }
    fprintf(stderr, "%sdartio-copy: %s\n", progress->has_bar ? ERASE_LINE : "", text);
    free(text);
}

void progress_fail(struct progress *progress, const char *path, const char *reason)
{
    progress_say(progress, "%s: not copied: %s", path, reason);
    progress->failures++;
}

void progress_finish(struct progress *progress)
{
    dio_event_signal(progress->stop_event);
    pthread_join(progress->thread, NULL);
    print_last_line(progress);
}

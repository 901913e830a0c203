#include "preload/trace.h"

#include "base/clock.h"
#include "base/system.h"
#include "preload/guard.h"
#include "preload/settings.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define BURST_PAUSE_NS (100 * DIO_MILLISECOND_NS)
#define NOTES_MAX 32

/* A sum that is written whenever it has doubled. So a loop costs few lines, and a killed process
 * has told at least half. */
struct note {
    const char *call, *reason; /* there is no reason for a wait */
    char name[256];
    enum role role;
    uint64_t told, untold; /* bytes or nanoseconds */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    struct dio_trace_head head;
    struct dio_trace_file file;
    bool has_begun;
    struct note notes[NOTES_MAX];
    size_t next_note;
    const char *warned[NOTES_MAX];
    uint64_t writes_ns, compute_ns;
} trace;
static _Atomic uint64_t inside_ns;

static void reset(uint64_t loaded_ns)
{
    memset(&trace, 0, sizeof trace);
    trace.head = (struct dio_trace_head){.run = settings.run,
                                         .rank = settings.rank,
                                         .ranks = settings.ranks,
                                         .buffer_bytes = settings.buffer_bytes,
                                         .ack = "cached",
                                         .epoch_ns = loaded_ns,
                                         .init_ns = loaded_ns,
                                         .started_ns = dio_now_ns()};
    inside_ns = 0;
}

void trace_start(uint64_t loaded_ns)
{
    pthread_mutex_init(&lock, NULL);
    reset(loaded_ns);
}

void trace_started(void)
{
    trace.head.started_ns = dio_now_ns();
}

/* Most processes of a job have nothing to tell, and leave no file. */
static struct dio_trace_file *file(void)
{
    if (!trace.has_begun && settings.trace_directory[0]) {
        trace.head.id = dio_random_u64();
        dio_trace_file_begin(&trace.file, settings.trace_directory, &trace.head);
    }
    trace.has_begun = true;
    return &trace.file;
}

void trace_call_ended(uint64_t call_ns)
{
    inside_ns += call_ns;
}

/* The present call counts as far as it has come. Calls of several threads may overlap. */
static struct dio_trace_totals totals(void)
{
    uint64_t now_ns = dio_now_ns(), elapsed_ns = now_ns - trace.head.started_ns;
    uint64_t calls_ns = inside_ns + now_ns - dio_max(call_start_ns(), trace.head.started_ns);
    trace.compute_ns = dio_max(trace.compute_ns, elapsed_ns - dio_min(calls_ns, elapsed_ns));
    return (struct dio_trace_totals){now_ns, trace.compute_ns,
                                     .awaited_ns = calls_ns - dio_min(trace.writes_ns, calls_ns)};
}

static void end_burst(struct burst *burst, const char *name)
{
    if (burst->tally.size_bytes > 0 && burst->tally.opened_ns >= trace.head.epoch_ns)
        dio_trace_file_stream(file(), "closed", name, &burst->tally, burst->totals);
    *burst = (struct burst){0};
}

void trace_end_burst(struct burst *burst, const char *name)
{
    pthread_mutex_lock(&lock);
    end_burst(burst, name);
    pthread_mutex_unlock(&lock);
}

void trace_write(struct burst *burst, const char *name, uint64_t size_bytes, uint64_t wait_ns)
{
    pthread_mutex_lock(&lock);
    uint64_t call_ns = dio_now_ns() - call_start_ns();
    trace.writes_ns += call_ns;
    struct dio_trace_totals now = totals();
    if (now.compute_ns > burst->totals.compute_ns + BURST_PAUSE_NS ||
        burst->tally.opened_ns < trace.head.epoch_ns)
        end_burst(burst, name);
    struct dio_tally *tally = &burst->tally;
    if (tally->size_bytes == 0)
        *tally = (struct dio_tally){call_start_ns(), now.compute_ns};
    tally->calls_ns += call_ns;
    tally->wait_ns += wait_ns;
    tally->timed_bytes = tally->size_bytes += size_bytes;
    burst->totals = now;
    pthread_mutex_unlock(&lock);
}

void trace_match(size_t glob_index)
{
    pthread_mutex_lock(&lock);
    dio_trace_file_add(file(), "matched glob=%zu", glob_index);
    pthread_mutex_unlock(&lock);
}

static void tell(struct note *note)
{
    struct dio_trace_word name = dio_trace_word(note->name);
    if (note->reason)
        dio_trace_file_add(file(), "direct name=%s call=%s bytes=%" PRIu64 " reason=%s", name.text,
                           note->call, note->untold, dio_trace_word(note->reason).text);
    else
        dio_trace_file_add(file(), "waited name=%s call=%s time=%" PRIu64 " file=%s", name.text,
                           note->call, note->untold,
                           note->role == ROLE_CACHED    ? "matching"
                           : note->role == ROLE_PLAIN   ? "unmatched"
                           : note->role == ROLE_ORDERED ? "outside"
                                                        : "none");
    note->told += note->untold;
    note->untold = 0;
}

static struct note *note_for(const char *name, const char *reason, enum role role)
{
    for (struct note *note = trace.notes; note < trace.notes + NOTES_MAX; note++) {
        if (note->call == current_call() && note->reason == reason &&
            strncmp(note->name, name, sizeof note->name - 1) == 0)
            return note;
    }
    struct note *note = &trace.notes[trace.next_note++ % NOTES_MAX];
    if (note->untold > 0)
        tell(note);
    *note = (struct note){current_call(), reason, .role = role};
    snprintf(note->name, sizeof note->name, "%s", name);
    return note;
}

static void add(const char *name, const char *reason, enum role role, uint64_t amount)
{
    struct note *note = note_for(name, reason, role);
    note->untold += amount;
    if (note->untold >= note->told)
        tell(note);
}

static void warn_once(const char *name, const char *reason)
{
    size_t i = 0;
    while (i < NOTES_MAX - 1 && trace.warned[i] && trace.warned[i] != reason)
        i++;
    if (trace.warned[i] != reason)
        say(settings.is_strict ? "%s: %s fails, for it cannot be offloaded: %s"
                               : "warning: %s: %s goes to the file system as usual: %s",
            name, current_call(), reason);
    trace.warned[i] = reason;
}

void trace_direct(const char *name, uint64_t size_bytes, const char *reason)
{
    pthread_mutex_lock(&lock);
    if (!settings.trace_directory[0] || settings.is_strict)
        warn_once(name, reason);
    add(name, reason, ROLE_CACHED, size_bytes);
    pthread_mutex_unlock(&lock);
}

void trace_wait(const char *name, enum role role, uint64_t wait_ns)
{
    pthread_mutex_lock(&lock);
    add(name, NULL, role, wait_ns);
    pthread_mutex_unlock(&lock);
}

void trace_finish(uint64_t drain_ns, uint64_t lag_max_ns, bool has_failed)
{
    pthread_mutex_lock(&lock);
    for (struct note *note = trace.notes; note < trace.notes + NOTES_MAX; note++) {
        if (note->untold > 0)
            tell(note);
    }
    if (trace.has_begun) {
        dio_trace_file_add(file(), "drained time=%" PRIu64, drain_ns);
        dio_trace_file_end(file(), has_failed, lag_max_ns, totals());
        reset(dio_now_ns());
    }
    pthread_mutex_unlock(&lock);
}

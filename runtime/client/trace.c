#include "client/trace.h"

#include "base/clock.h"
#include "base/system.h"
#include "client/client.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define ESCAPED_BYTES (3 * DIO_NAME_MAX_BYTES + 1)
#define LINE_BYTES (ESCAPED_BYTES + 512)

struct dio_trace {
    pthread_mutex_t lock;
    int file; /* -1 once a write has failed */
    uint64_t file_bytes, file_max_bytes;

    /* While no thread is in a call, time goes to the application's present phase. */
    unsigned callers;
    bool communicating;
    uint64_t counted_until_ns;
    uint64_t compute_ns, communicate_ns, awaited_ns, phases;
};

/* A program may make its client only at its first checkpoint, and has computed since it began. */
static uint64_t loaded_ns;

__attribute__((constructor)) static void note_loading(void)
{
    loaded_ns = dio_now_ns();
}

/* As in a URL, so that any name is one word of ASCII. */
static const char *escape(const char *name, char escaped[ESCAPED_BYTES])
{
    char *end = escaped;
    for (const unsigned char *byte = (const unsigned char *)name; *byte; byte++) {
        if (*byte > ' ' && *byte <= '~' && *byte != '%')
            *end++ = (char)*byte;
        else
            end += snprintf(end, sizeof "%FF", "%%%02X", *byte);
    }
    *end = '\0';
    return escaped;
}

/* Unbuffered, so that a killed process loses nothing that it had finished. */
__attribute__((format(printf, 2, 3))) static void append(struct dio_trace *trace,
                                                         const char *format, ...)
{
    if (trace->file < 0)
        return;
    char line[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    /* To write past `ulimit -f` would kill the application with SIGXFSZ. */
    int error = trace->file_bytes + size > trace->file_max_bytes
                    ? -EFBIG
                    : dio_write_at(trace->file, line, size, trace->file_bytes);
    trace->file_bytes += size;
    if (error) {
        fprintf(stderr, "dartio: the trace ends here, and checkpoints go on: %s\n",
                strerror(-error));
        dio_close(&trace->file);
    }
}

static int create_file(const struct dio_settings *settings)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%" PRIu32 "-%016" PRIx64 ".trace", settings->trace_directory,
             settings->core.rank, settings->core.id);
    mkdir(settings->trace_directory, 0777); /* if that matters, open fails too */
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

static void append_client(struct dio_trace *trace, const struct dio_client_config *core,
                          uint64_t init_ns)
{
    char host[HOST_NAME_MAX + 1] = "", escaped[ESCAPED_BYTES];
    gethostname(host, sizeof host - 1);
    uint64_t epoch_ns = (uint64_t)(dio_unix_time_s() * 1e9) - (dio_now_ns() - loaded_ns);
    append(trace,
           "dartio-trace 1\nclient rank=%" PRIu32 " ranks=%" PRIu32 " run=%016" PRIx64
           " host=%s buffer=%" PRIu64 " ack=%s epoch=%" PRIu64 " init=%" PRIu64 " time=%" PRIu64
           "\n",
           core->rank, core->ranks, core->run, escape(host, escaped), core->buffer_bytes,
           core->ack_mode == DIO_ACK_DURABLE ? "durable" : "staged", epoch_ns, init_ns - loaded_ns,
           trace->counted_until_ns - loaded_ns);
}

struct dio_trace *dio_trace_start(const struct dio_settings *settings, uint64_t init_ns)
{
    if (!settings->trace_directory[0])
        return NULL;
    struct dio_trace *trace = calloc(1, sizeof *trace);
    if (!trace || (trace->file = create_file(settings)) < 0) {
        fprintf(stderr, "dartio: no trace is recorded in %s: %s\n", settings->trace_directory,
                strerror(errno));
        free(trace);
        return NULL;
    }
    struct rlimit file_size = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &file_size);
    trace->file_max_bytes = file_size.rlim_cur;
    trace->counted_until_ns = dio_now_ns();
    pthread_mutex_init(&trace->lock, NULL);
    append_client(trace, &settings->core, init_ns);
    return trace;
}

/* Takes the lock and brings the totals up to the present, which it returns. */
static uint64_t catch_up(struct dio_trace *trace)
{
    pthread_mutex_lock(&trace->lock);
    uint64_t now_ns = dio_now_ns();
    uint64_t *total_ns = trace->communicating ? &trace->communicate_ns : &trace->compute_ns;
    if (trace->callers == 0)
        *total_ns += now_ns - trace->counted_until_ns;
    return trace->counted_until_ns = now_ns;
}

void dio_trace_phase(struct dio_trace *trace, bool communicating)
{
    if (!trace)
        return;
    catch_up(trace);
    trace->phases += communicating && !trace->communicating;
    trace->communicating = communicating;
    pthread_mutex_unlock(&trace->lock);
}

struct dio_call dio_trace_enter(const dart_client *client)
{
    if (!client || !client->trace || client->fork_generation != dio_fork_generation)
        return (struct dio_call){NULL};
    struct dio_call call = {client->trace, .start_ns = catch_up(client->trace)};
    call.compute_ns = call.trace->compute_ns;
    call.trace->callers++;
    pthread_mutex_unlock(&call.trace->lock);
    return call;
}

/* Takes the lock, and returns how long the call took. */
static uint64_t end_call(struct dio_call call)
{
    uint64_t now_ns = catch_up(call.trace);
    call.trace->callers--;
    return now_ns - call.start_ns;
}

void dio_trace_leave(struct dio_call call, struct dio_tally *tally)
{
    if (!call.trace)
        return;
    uint64_t call_ns = end_call(call);
    pthread_mutex_unlock(&call.trace->lock);
    if (tally)
        tally->calls_ns += call_ns;
}

void dio_trace_leave_waited(struct dio_call call)
{
    if (!call.trace)
        return;
    uint64_t call_ns = end_call(call);
    call.trace->awaited_ns += call_ns;
    pthread_mutex_unlock(&call.trace->lock);
}

struct totals {
    char text[192];
};

static struct totals totals(const struct dio_trace *trace)
{
    struct totals totals;
    snprintf(totals.text, sizeof totals.text,
             "time=%" PRIu64 " compute=%" PRIu64 " communicate=%" PRIu64 " phases=%" PRIu64
             " awaited=%" PRIu64,
             trace->counted_until_ns - loaded_ns, trace->compute_ns, trace->communicate_ns,
             trace->phases, trace->awaited_ns);
    return totals;
}

void dio_trace_leave_ended(struct dio_call call, struct dio_tally *tally, const char *name,
                           bool closed)
{
    if (!call.trace)
        return;
    char escaped[ESCAPED_BYTES];
    tally->calls_ns += end_call(call);
    append(call.trace,
           "%s name=%s bytes=%" PRIu64 " timed_bytes=%" PRIu64 " opened=%" PRIu64
           " compute_at_open=%" PRIu64 " calls=%" PRIu64 " wait=%" PRIu64 " %s\n",
           closed ? "closed" : "aborted", escape(name, escaped), tally->size_bytes,
           tally->timed_bytes, tally->opened_ns - loaded_ns, tally->compute_at_open_ns,
           tally->calls_ns, tally->wait_ns, totals(call.trace).text);
    pthread_mutex_unlock(&call.trace->lock);
}

void dio_trace_finish(struct dio_call call, const dart_stats *stats)
{
    struct dio_trace *trace = call.trace;
    if (!trace)
        return;
    dio_trace_leave_waited(call);
    append(trace, "end failed=%" PRIu64 " commit_lag_max=%" PRIu64 " %s\n", stats->streams_failed,
           (uint64_t)(stats->commit_lag_max_s * 1e9), totals(trace).text);
    dio_close(&trace->file);
    pthread_mutex_destroy(&trace->lock);
    free(trace);
}

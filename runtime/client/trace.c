#include "client/trace.h"

#include "base/clock.h"
#include "client/client.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct dio_trace {
    pthread_mutex_t lock;
    struct dio_trace_file file;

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

struct dio_trace *dio_trace_start(const struct dio_settings *settings, uint64_t init_ns)
{
    if (!settings->trace_directory[0])
        return NULL;
    struct dio_trace *trace = calloc(1, sizeof *trace);
    if (!trace) {
        fprintf(stderr, "dartio: no trace is recorded: %s\n", strerror(errno));
        return NULL;
    }
    const struct dio_client_config *core = &settings->core;
    trace->counted_until_ns = dio_now_ns();
    pthread_mutex_init(&trace->lock, NULL);
    dio_trace_file_begin(&trace->file, settings->trace_directory,
                         &(struct dio_trace_head){
                             .id = core->id,
                             .run = core->run,
                             .rank = core->rank,
                             .ranks = core->ranks,
                             .buffer_bytes = core->buffer_bytes,
                             .ack = core->ack_mode == DIO_ACK_DURABLE ? "durable" : "staged",
                             .epoch_ns = loaded_ns,
                             .init_ns = init_ns,
                             .started_ns = trace->counted_until_ns,
                         });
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

static struct dio_trace_totals totals(const struct dio_trace *trace)
{
    return (struct dio_trace_totals){trace->counted_until_ns, trace->compute_ns,
                                     trace->communicate_ns, trace->phases, trace->awaited_ns};
}

void dio_trace_leave_ended(struct dio_call call, struct dio_tally *tally, const char *name,
                           bool closed)
{
    if (!call.trace)
        return;
    tally->calls_ns += end_call(call);
    dio_trace_file_stream(&call.trace->file, closed ? "closed" : "aborted", name, tally,
                          totals(call.trace));
    pthread_mutex_unlock(&call.trace->lock);
}

void dio_trace_finish(struct dio_call call, const dart_stats *stats)
{
    struct dio_trace *trace = call.trace;
    if (!trace)
        return;
    dio_trace_leave_waited(call);
    dio_trace_file_end(&trace->file, stats->streams_failed,
                       (uint64_t)(stats->commit_lag_max_s * 1e9), totals(trace));
    pthread_mutex_destroy(&trace->lock);
    free(trace);
}

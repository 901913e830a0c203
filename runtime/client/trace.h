/* The record of what an application wrote and when, from which `dartio run` and `dartio
 * import-trace` make a scenario. docs/reference/replay.md describes the file.
 *
 * Every function does nothing for a NULL trace. None may be called under the client's lock, for a
 * slow disk under the trace must not hold up the progress thread. */
#pragma once

#include "base/trace_file.h"
#include "client/settings.h"

#include <dartio.h>

struct dio_trace;

/* One stay of an application's thread in the client. */
struct dio_call {
    struct dio_trace *trace;
    uint64_t start_ns, compute_ns;
};

/* For a client that has just joined. NULL if no trace is wanted or, after a warning, possible. */
struct dio_trace *dio_trace_start(const struct dio_settings *settings, uint64_t init_ns);

void dio_trace_phase(struct dio_trace *trace, bool communicating);

/* Safe with any client that dio_enter would refuse. One of the four below must follow. */
struct dio_call dio_trace_enter(const dart_client *client);

/* Leaves a call on a stream, whose `tally` is NULL if there is no stream after all. Only the
 * stream's own thread touches that. */
void dio_trace_leave(struct dio_call call, struct dio_tally *tally);

/* Leaves the call that ended a stream, and writes its line. */
void dio_trace_leave_ended(struct dio_call call, struct dio_tally *tally, const char *name,
                           bool closed);

/* Leaves a call that waited for a commit. */
void dio_trace_leave_waited(struct dio_call call);

/* Leaves dart_finalize, writes the last line and frees the trace. */
void dio_trace_finish(struct dio_call call, const dart_stats *stats);

/* What the process tells `dartio run` and dartio-job, in its trace: what it offloaded, what it
 * could not, and what it waited for. Without a trace the second is a warning on stderr. */
#pragma once

#include "base/trace_file.h"
#include "preload/scope.h"

/* The offloaded writes to one descriptor since its last line. */
struct burst {
    struct dio_tally tally;
    struct dio_trace_totals totals; /* at the last write */
};

/* At the start of a process, and of a forked one. */
void trace_start(uint64_t loaded_ns);
void trace_started(void); /* the library's start-up is over */

void trace_call_ended(uint64_t call_ns);

/* Counts the present call, which has waited `wait_ns` for room, as a write of that burst. After a
 * pause it first ends the burst, for a file of many steps is closed only once. */
void trace_write(struct burst *burst, const char *name, uint64_t size_bytes, uint64_t wait_ns);
void trace_end_burst(struct burst *burst, const char *name);

void trace_match(size_t glob_index);
void trace_direct(const char *name, uint64_t size_bytes, const char *reason);
void trace_wait(const char *name, enum role role, uint64_t wait_ns);

/* The last lines. Whatever comes after them begins another trace. */
void trace_finish(uint64_t drain_ns, uint64_t lag_max_ns, bool has_failed);

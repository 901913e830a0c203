/* Writes the lines of a trace, which docs/reference/replay.md describes. Each is written at once,
 * so a killed process loses none, and no descriptor is kept for its program to close. Moments are
 * those of dio_now_ns. A failure is said on stderr, and ends the trace. */
#pragma once

#include "core/limits.h"

#include <linux/limits.h>

/* Zeroed, it takes no lines. */
struct dio_trace_file {
    char path[PATH_MAX];
    uint64_t epoch_ns, size_bytes;
};

struct dio_trace_head {
    uint64_t id, run;
    uint32_t rank, ranks;
    uint64_t buffer_bytes;
    const char *ack;
    uint64_t epoch_ns, init_ns, started_ns;
};

/* What is known of one stream until it ends. */
struct dio_tally {
    uint64_t opened_ns, compute_at_open_ns;
    uint64_t calls_ns, wait_ns; /* the first includes the second */
    uint64_t size_bytes, timed_bytes;
};

struct dio_trace_totals {
    uint64_t now_ns, compute_ns, communicate_ns, phases, awaited_ns;
};

/* As in a URL, so that any name is one word of ASCII. A longer name is cut short. */
struct dio_trace_word {
    char text[3 * DIO_NAME_MAX_BYTES + 1];
};

struct dio_trace_word dio_trace_word(const char *text);

void dio_trace_file_begin(struct dio_trace_file *file, const char *directory,
                          const struct dio_trace_head *head);
void dio_trace_file_stream(struct dio_trace_file *file, const char *kind, const char *name,
                           const struct dio_tally *tally, struct dio_trace_totals totals);
void dio_trace_file_end(struct dio_trace_file *file, uint64_t failed, uint64_t commit_lag_max_ns,
                        struct dio_trace_totals totals);
void dio_trace_file_add(struct dio_trace_file *file, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

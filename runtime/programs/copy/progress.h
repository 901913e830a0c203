/* What the user sees: a bar on a terminal, lines about single files, and the last line. A thread
 * draws the bar and waits for Ctrl-C, so both work whatever the others are waiting for. */
#pragma once

#include "core/base.h"

#include <pthread.h>
#include <stdatomic.h>

struct progress {
    atomic_uint_fast64_t total_bytes, done_bytes; /* for the bar */
    atomic_uint_fast64_t sent_files, sent_bytes, skipped_files, skipped_bytes;
    atomic_uint_fast64_t resumed_files, resumed_bytes;
    atomic_uint_fast64_t failures; /* files or directories that were not delivered */
    atomic_uint_fast64_t left_out; /* entries that cannot be */

    bool has_bar;
    int signal_fd, stop_event;
    uint64_t started_ns;
    pthread_t thread;
};

/* `signal_fd` is from dio_daemon_start. A signal ends the process, after the last line. */
void progress_start(struct progress *progress, int signal_fd);

/* One line on stderr, above the bar. Control characters, which names may hold, are shown as '?'. */
void progress_say(struct progress *progress, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Says that `path` was not delivered, and counts it. */
void progress_fail(struct progress *progress, const char *path, const char *reason);

/* Prints the last line. */
void progress_finish(struct progress *progress);

/* libdartio's state. The application's threads (api.c, stream.c, read.c) copy; the progress
 * thread (progress.c) does all else. They meet in the core, under one lock (monitor.c) that is
 * never held during a long copy, a checksum or a wait. */
#pragma once

#include "arrays/index.h"
#include "base/checksum.h"
#include "base/error.h"
#include "client/annotate.h"
#include "client/failures.h"
#include "client/python.h"
#include "client/session.h"
#include "client/trace.h"
#include "client/window.h"

#include <dartio.h>
#include <pthread.h>

struct dart_client {
    struct dio_settings settings;
    struct dio_client_memory memory;
    int alarm; /* wakes the progress thread */
    pthread_t thread;
    unsigned fork_generation;
    struct dio_annotators annotators;

    struct dio_session session; /* the progress thread's alone */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct dio_client *core;
    struct dio_list streams; /* open ones */
    struct dio_failures failures;
    dart_stats stats;
    struct dio_trace *trace;         /* NULL unless one is recorded */
    struct dio_step_view *kept_step; /* the last whose arrays were read, or NULL */
    struct dio_list known_series;
    struct dio_python python;
    uint64_t last_ticket;
    unsigned waiting_writers, waiting_readers;
    uint64_t asleep_until_ns; /* the progress thread; 0 while it is awake */
    uint64_t alarm_ns;        /* when it has been called for, or DIO_NEVER */
    bool hurried;             /* and no write may put that off */
    bool joined_once, stopping, warned_of_size;
    bool has_failed;           /* by the application's own word */
    int join_error;            /* what ended the first join, if it failed */
    struct dio_address server; /* the present or the last */
    char join_failure[DIO_ERROR_TEXT_BYTES];
};

enum dio_contents {
    DIO_CONTENTS_NONE_YET,
    DIO_CONTENTS_BYTES,
    DIO_CONTENTS_ARRAYS,
};

struct dart_stream {
    struct dio_hasher hasher; /* of the extent that is being filled */
    struct dio_list in_client;
    dart_client *client;
    struct dio_client_stream *core;
    struct dio_window window;
    uint64_t append_offset, copied_bytes;
    bool is_part, has_lent;
    bool is_waiting;      /* so a call on it now is a signal handler's, within that one */
    bool was_interrupted; /* it cannot be committed, but to abort it is no failure */
    enum dio_contents contents;
    struct dio_index index; /* of its arrays */
    struct dio_tally tally;
};

/* Memory lent by the application. The progress thread registers it when it first announces it, or
 * else copies each extent to the bounce buffer. */
struct dio_loan {
    const uint8_t *memory;
    size_t size;
    struct dio_region region;
};

/* monitor.c */

void dio_monitor_init(dart_client *client);

/* A forked child has neither the buffer nor the progress thread. */
extern unsigned dio_fork_generation;

/* Takes the lock, or fails with a message. Leaving returns `result`. */
int dio_enter(dart_client *client);
int dio_leave(dart_client *client, int result);

/* For what the server must hear without delay. */
int dio_leave_with_news(dart_client *client, int result);

/* After the close of a part, for which a follower may be waiting. */
int dio_leave_promptly(dart_client *client, int result);

/* After a write. While more follow at once, the transfer is put off until the last. */
int dio_leave_for_now(dart_client *client, int result);

/* Returns false at the deadline. The core ends every wait, if need be by failing the streams that
 * it is for. */
bool dio_wait_for_change(dart_client *client, uint64_t deadline_ns);

/* stream.c; hold the lock. */

/* These tell the core what has been written through windows, and return whether any was open. */
bool dio_windows_close_all(dart_client *client);
bool dio_windows_close_failed(dart_client *client);

/* Frees the stream. It fails only if its wait for lent memory is interrupted. */
int dio_abandon_stream(dart_stream *stream, int error, const char *reason);

/* stream.c; without the lock. */

/* dart_open. With a `writer`, the stream is a part of a step. */
int dio_stream_open(dart_client *client, const char *name, const struct dio_writer *writer,
                    dart_stream **stream);

/* Appends a part of a typed file. */
int dio_stream_put(dart_stream *stream, const void *data, size_t size);

/* Fails the stream with `error` and this thread's message, and returns the stream's error. */
int dio_stream_spoil(dart_stream *stream, int error);

/* put.c */

/* The halves of dart_put. If the first fails, the caller must spoil the stream. */
int dio_describe_box(dart_stream *stream, const char *variable, dart_type type, int ndim,
                     const uint64_t *shape, const uint64_t *start, const uint64_t *count,
                     struct dio_entry *box);
int dio_put_elements(dart_stream *stream, const struct dio_entry *box, const void *elements);

void dio_put_index(dart_stream *stream);
int dio_check_dims(const char *variable, int ndim, const uint64_t *dims);

/* read.c */

int dio_normalize(const char *name, char normal[DIO_NAME_MAX_BYTES + 1]);

/* Sees `read` through, for a name that need not be normal. */
int dio_ask(dart_client *client, const char *name, struct dio_read *read, void *data);

struct dio_request {
    struct dio_read read;
    void *data;
    char name[DIO_NAME_MAX_BYTES + 1];
};

/* Likewise for many, side by side. Of several failures it reports the first in their order. */
int dio_request_init(struct dio_request *request, const char *name, struct dio_read read,
                     void *data);
int dio_ask_all(dart_client *client, struct dio_request *requests, size_t count);

/* For the progress thread, with the lock held. While a signal's handler runs, the read that it has
 * suspended would keep the landing area from all others, and time out. Returns whether it did any
 * work. */
bool dio_deliver_for_suspended(dart_client *client);

/* progress.c */

void *dio_progress_run(void *client);

/* Returns a stream's error as the application gets it, and leaves its message. Hold the lock. */
int dio_explain(const dart_client *client, const struct dio_outcome *outcome);

/*
 * Which streams have been committed, with their checksums. Each daemon appends to segments of its
 * own, and reads everyone's when a commit may be a replay. Beside it stand the fences, by which a
 * later epoch forbids the earlier ones to publish.
 *
 * A writer appends and then checks its fence; a successor raises the fence and then searches. So
 * at least one of them sees the other. Functions return a negative errno, without a message.
 */
#pragma once

#include "store/record.h"

struct dio_commit_log {
    int segments, fences; /* directories */
    int segment;          /* being appended to, or -1 */
    uint64_t segment_id, segment_bytes;
    bool segment_is_private;
};

/* One thread appends. The other functions may be called from any. */
int dio_commit_log_append(struct dio_commit_log *log, const struct dio_record_batch *batch,
                          bool sync);

struct dio_segment_name {
    char text[24];
};

struct dio_segment_name dio_segment_name(uint64_t id);

/* For reading. Another user's private segment is as good as absent. */
int dio_segment_open(int segments, uint64_t id);

/* Visits the stream's records that were written within `lookback_ns`, and maybe older ones. */
int dio_commit_log_search(const struct dio_commit_log *log, struct dio_stream_id stream,
                          uint64_t lookback_ns,
                          void (*visit)(void *context, const struct dio_record *record),
                          void *context);

/* Fences off the epochs before `stream`'s. */
int dio_fence_raise(const struct dio_commit_log *log, struct dio_stream_id stream);

/* Returns DIO_ERROR_FENCED if `stream`'s epoch is fenced off. */
int dio_fence_check(const struct dio_commit_log *log, struct dio_stream_id stream);

/* Removes fences so old that no writer can still be asleep behind them. */
void dio_fence_sweep(const struct dio_commit_log *log);

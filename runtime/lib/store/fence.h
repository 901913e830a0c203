/*
 * The fences by which a later epoch of a stream forbids the earlier ones to publish. A writer
 * appends its sealed record and then checks its fence; a successor raises the fence and then reads
 * the records. So at least one of them sees the other.
 *
 * Fences are rare, and lie in a subdirectory that exists only while there are any. So the link
 * count of `fences` clears a whole batch of commits at once. Functions return a negative errno,
 * without a message.
 */
#pragma once

#include "core/message.h"
#include "store/fs.h"

/* Not every file system counts subdirectories. */
static inline bool dio_may_have_fences(const struct dio_file_status *fences)
{
    return fences->links != 2;
}

/* Fences off the epochs before `stream`'s. */
int dio_fence_raise(int fences, struct dio_stream_id stream);

/* Returns DIO_ERROR_FENCED if `stream`'s epoch is fenced off. */
int dio_fence_check(int fences, enum dio_fs_kind kind, struct dio_stream_id stream);

/* Removes fences so old that no writer can still be asleep behind them. */
void dio_fence_sweep(int fences);

/*
 * dartio: hand a checkpoint to a staging server and keep computing.
 *
 * Calls return 0 or a negative errno, and dart_last_error() says why in words. A client may be
 * shared by threads; a stream is used by one thread at a time. See docs/reference/api.md.
 */
#ifndef DARTIO_H
#define DARTIO_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct dart_client dart_client;
typedef struct dart_stream dart_stream;

/* Names a closed stream. It may be waited on any number of times. */
typedef uint64_t dart_ticket;

typedef enum dart_phase_kind {
    DART_COMPUTE = 0,
    DART_COMMUNICATE = 1
} dart_phase_kind;

/* The numbers are stored. A complex number is two reals, the real part first. */
typedef enum dart_type {
    DART_INT8 = 1,
    DART_INT16,
    DART_INT32,
    DART_INT64,
    DART_UINT8,
    DART_UINT16,
    DART_UINT32,
    DART_UINT64,
    DART_FLOAT32,
    DART_FLOAT64,
    DART_COMPLEX64,
    DART_COMPLEX128,
    DART_TEXT,    /* for attributes only: bytes of UTF-8, without a NUL */
    DART_BOOL,    /* one byte; any but 0 is true, and is stored as 1 */
    DART_FLOAT16, /* IEEE 754 binary16 */
    DART_BFLOAT16 /* the upper 16 bits of a DART_FLOAT32 */
} dart_type;

#define DART_MAX_DIMS 16

/* A global array. A scalar has no dimensions. */
typedef struct dart_info {
    dart_type type;
    int ndim;
    uint64_t shape[DART_MAX_DIMS];
} dart_info;

/* Of the elements of an array that were written. NaNs are counted, and left out of the rest. */
typedef struct dart_summary {
    dart_type type;
    uint64_t count, nans;
    double min, max; /* NaN if there is no number, or the type is complex */
    double sum, sum_imaginary;

    /* For integers and DART_BOOL, the same without rounding. For DART_UINT64, cast the first two to
     * uint64_t. */
    int64_t exact_min, exact_max;
    uint64_t exact_sum_low;
    int64_t exact_sum_high; /* the sum is high * 2^64 + low */
} dart_summary;

typedef void dart_name_visitor(void *context, const char *name);

/* Totals since dart_init. Later releases only append fields. */
typedef struct dart_stats {
    uint64_t bytes_written;
    uint64_t streams_committed;
    uint64_t streams_failed;
    double wait_s;           /* blocked for buffer space, summed over threads */
    double commit_lag_max_s; /* the longest time from a close to its commit */
} dart_stats;

/* Allocates the buffer and joins a server. `options` is like "buffer=1GiB,timeout=5s", or NULL. */
int dart_init(const char *options, dart_client **client);

/* Starts a stream that will become the file `name`, a path relative to the destination. */
int dart_open(dart_client *client, const char *name, dart_stream **stream);

/* Appends a copy of `data` where the last dart_write or dart_lend ended. Waits only when the
 * buffer is full. */
int dart_write(dart_stream *stream, const void *data, size_t size);

/* Like dart_write, at `offset` and without moving the append position. Later writes win. */
int dart_pwrite(dart_stream *stream, const void *data, size_t size, uint64_t offset);

/* Gives the file this size so far, as ftruncate does: bytes past it are dropped, and a longer file
 * ends in zeros. The append position stays. */
int dart_truncate(dart_stream *stream, uint64_t size);

/* Appends `data` without a copy. It must stay valid and unchanged until dart_wait gives a final
 * result for this stream, or until dart_abort, a failed dart_close or dart_finalize returns. */
int dart_lend(dart_stream *stream, const void *data, size_t size);

/* Asks for the commit and returns without waiting for it. The stream is gone afterwards, whatever
 * the result. `ticket` may be NULL. A server on this node commits it even if the process then dies,
 * unless it still has lent memory. */
int dart_close(dart_stream *stream, dart_ticket *ticket);

/* Ends the stream and commits nothing. */
int dart_abort(dart_stream *stream);

/* Waits up to `seconds` (0 polls, less than 0 has no limit of its own). Returns -EAGAIN while the
 * stream is pending. Any other result is final, and 0 means committed. */
int dart_wait(dart_client *client, dart_ticket ticket, double seconds);

/* 1 if writing `size` bytes now would wait for buffer space, else 0. */
int dart_would_block(dart_client *client, size_t size);

/* Says what the application is about to do. A phase-aware server starts no pull while it
 * communicates, unless it waits for dartio or a request has been put off for too long. */
int dart_phase(dart_client *client, dart_phase_kind phase);

/* Fills in `stats`. Pass sizeof(dart_stats) as `stats_size`. */
int dart_get_stats(dart_client *client, dart_stats *stats, size_t stats_size);

/* Waits for every closed stream and frees the client. Fails if any stream failed or was still
 * open. */
int dart_finalize(dart_client *client);

/* Starts this rank's part of a step: the file SERIES/STEP/RANK. Gives -EEXIST if another live
 * client has the same run and rank, -EBUSY if another live run writes the series, and -EINVAL if
 * the number of ranks is not known. */
int dart_open_step(dart_client *client, const char *series, uint64_t step, dart_stream **stream);

/* The highest step up to `at_most` that every rank has committed, of the last run that has such a
 * step, and how many ranks that run had; or -ENOENT. It is not collective, but the ranks of a run
 * get the same answer to their first call. `writers` may be NULL. */
int dart_latest_step(dart_client *client, const char *series, uint64_t at_most, uint64_t *step,
                     uint32_t *writers);

#define DART_BEFORE_FIRST UINT64_MAX

/* The first complete step above `after`, or the oldest for DART_BEFORE_FIRST. It waits as dart_wait
 * does, even for a series that does not exist yet, and --keep holds the steps above `after` for
 * this client. `writers` may be NULL. Without a step it gives:
 *   -EAGAIN      there is none yet;
 *   -ENOENT      the run that writes the series has finalized;
 *   -EOWNERDEAD  that run has died;
 *   -EOVERFLOW   steps up to `*step` are gone. Go on with that as `after`. */
int dart_next_step(dart_client *client, const char *series, uint64_t after, double seconds,
                   uint64_t *step, uint32_t *writers);

/* Says that the program is ending early. dart_finalize still waits for its closed streams, but
 * those who follow its series are told that it died. */
int dart_mark_failed(dart_client *client);

/* The size of a committed file. Like dart_read, it first waits for this client's closed streams of
 * that name. */
int dart_size(dart_client *client, const char *name, uint64_t *size);

/* Reads exactly `size` bytes at `offset`, all from one version of a committed file, and checks them
 * against the checksums stored with it. Gives -ERANGE if the file is too short, and -EBADMSG if it
 * is damaged. */
int dart_read(dart_client *client, const char *name, void *data, size_t size, uint64_t offset);

/* This client's rank and the number of ranks, from its options or its launcher. Either pointer may
 * be NULL. */
int dart_get_rank(dart_client *client, uint32_t *rank, uint32_t *ranks);

/* Copies this rank's box (`start`, `count`) of a global array of `shape`, in C order. A box may be
 * empty. A NULL `start` is the origin, and a NULL `count` the whole shape. A stream takes either
 * these or bytes, and any error fails it. */
int dart_put(dart_stream *stream, const char *variable, dart_type type, int ndim,
             const uint64_t *shape, const uint64_t *start, const uint64_t *count, const void *data);

/* Attaches `count` values to a variable, or to the step if `variable` is NULL or "". */
int dart_put_attribute(dart_stream *stream, const char *variable, const char *attribute,
                       dart_type type, size_t count, const void *values);

/* Reads any box of a complete step's array, whichever ranks wrote it. `type` and `ndim` must be the
 * array's. Gives -ENODATA if part of the box was never written. */
int dart_get(dart_client *client, const char *series, uint64_t step, const char *variable,
             dart_type type, int ndim, const uint64_t *start, const uint64_t *count, void *data);

int dart_inquire(dart_client *client, const char *series, uint64_t step, const char *variable,
                 dart_info *info);

/* Adds up what writers with the option operators=summary attached to their boxes, and reads no
 * elements. Gives -ENODATA if a box lacks that, and -ENOTSUP if boxes partly overlap. */
int dart_get_summary(dart_client *client, const char *series, uint64_t step, const char *variable,
                     dart_summary *summary);

/* `type` and `count` must be the attribute's, which dart_inquire_attribute gives. */
int dart_get_attribute(dart_client *client, const char *series, uint64_t step, const char *variable,
                       const char *attribute, dart_type type, size_t count, void *values);
int dart_inquire_attribute(dart_client *client, const char *series, uint64_t step,
                           const char *variable, const char *attribute, dart_type *type,
                           size_t *count);

/* These call `visit` with each name, in order. They ask every rank's file. */
int dart_list_variables(dart_client *client, const char *series, uint64_t step,
                        dart_name_visitor *visit, void *context);
int dart_list_attributes(dart_client *client, const char *series, uint64_t step,
                         const char *variable, dart_name_visitor *visit, void *context);

/* This thread's last failure, in words. Valid until the thread's next failing call. */
const char *dart_last_error(void);

#ifdef __cplusplus
}
#endif

#endif

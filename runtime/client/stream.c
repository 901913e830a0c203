/* The calls of dartio.h that concern one stream. */
#include "base/clock.h"
#include "base/copy.h"
#include "base/units.h"
#include "client/client.h"
#include "core/name.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* A copy this short costs less than dropping the lock and taking it again. */
#define SHORT_WRITE_MAX_BYTES (16 * DIO_KIB)

/* A window's bytes are hashed when it closes, and should still be in the cache then. */
#define WINDOW_MAX_BYTES (256 * DIO_KIB)

#define INTERRUPTED "a write was interrupted"

static struct dio_tally *tally_of(dart_stream *stream)
{
    return stream ? &stream->tally : NULL;
}

/* 0, or the error that has ended the stream. */
static int stream_error(const dart_stream *stream)
{
    struct dio_outcome outcome = dio_client_outcome(stream->client->core, stream->core);
    if (outcome.error == DIO_ERROR_ABORTED) /* by a signal's handler */
        outcome.error = -ECANCELED;
    if (outcome.error)
        return dio_explain(stream->client, &outcome);
    return stream->was_interrupted ? dio_fail(-EINTR, "%s: " INTERRUPTED, outcome.name) : 0;
}

static int fail_stream(dart_stream *stream, int error, const char *reason)
{
    dio_client_fail(stream->client->core, stream->core, error, reason, dio_now_ns());
    return stream_error(stream);
}

static void warn_if_outgrown(dart_stream *stream)
{
    dart_client *client = stream->client;
    uint64_t buffer_bytes = client->settings.core.buffer_bytes;
    if (stream->copied_bytes <= buffer_bytes || client->warned_of_size)
        return;
    client->warned_of_size = true;
    fprintf(stderr,
            "dartio: %s is larger than the client's %s buffer, so writing it may wait for the "
            "server; raise the option buffer or DARTIO_BUFFER\n",
            dio_client_outcome(client->core, stream->core).name,
            dio_format_quantity(buffer_bytes, DIO_QUANTITY_BYTES).text);
}

static void report_copy(dart_stream *stream, uint64_t size_bytes)
{
    dart_client *client = stream->client;
    dio_client_filled(client->core, stream->core, size_bytes, dio_hasher_checksum(&stream->hasher),
                      dio_now_ns());
    client->stats.bytes_written += size_bytes;
    stream->copied_bytes += size_bytes;
    warn_if_outgrown(stream);
    if (client->waiting_writers > 0) /* they could not seal this stream during the copy */
        pthread_cond_broadcast(&client->changed);
}

static bool close_window(dart_stream *stream)
{
    const uint8_t *start = stream->window.start;
    if (!start)
        return false;
    uint64_t size_bytes = dio_window_close(&stream->window);
    dio_hasher_add(&stream->hasher, start, size_bytes);
    report_copy(stream, size_bytes);
    return true;
}

bool dio_windows_close_all(dart_client *client)
{
    bool any = false;
    dio_list_each (stream, &client->streams, dart_stream, in_client)
        any |= close_window(stream);
    return any;
}

/* So that the next write learns of the failure. */
bool dio_windows_close_failed(dart_client *client)
{
    bool any = false;
    dio_list_each (stream, &client->streams, dart_stream, in_client) {
        if (dio_client_outcome(client->core, stream->core).error)
            any |= close_window(stream);
    }
    return any;
}

/* Windows may hold the very room that is wanted. Then there is no need to wait before trying again.
 */
static void wait_for_room(dart_stream *stream)
{
    dart_client *client = stream->client;
    if (dio_windows_close_all(client))
        return;
    uint64_t start_ns = dio_now_ns();
    client->waiting_writers++;
    stream->is_waiting = true;
    stream->was_interrupted |= dio_wait_or_be_interrupted(client, NULL, 0) != 0;
    stream->is_waiting = false;
    client->waiting_writers--;
    uint64_t wait_ns = dio_now_ns() - start_ns;
    client->stats.wait_s += (double)wait_ns / 1e9;
    stream->tally.wait_ns += wait_ns;
}

static int admit(dart_stream *stream, enum dio_contents contents)
{
    if (stream->contents != DIO_CONTENTS_NONE_YET && stream->contents != contents)
        return fail_stream(stream, -EINVAL, "dart_put and dart_write do not mix on one stream");
    stream->contents = contents;
    return 0;
}

static int enter_stream(dart_stream *stream, struct dio_call *call)
{
    *call = dio_trace_enter(stream ? stream->client : NULL);
    if (!stream)
        return dio_enter(NULL);
    int error = dio_enter(stream->client);
    if (error)
        return error;
    if (stream->is_waiting)
        return dio_leave(stream->client,
                         dio_fail(-EDEADLK, "a signal's handler cannot use the stream whose call "
                                            "it has interrupted, except to abort it"));
    close_window(stream);
    return 0;
}

static int open_stream(dart_client *client, const char *name, const struct dio_writer *writer,
                       dart_stream **opened)
{
    dart_stream *stream = aligned_alloc(_Alignof(dart_stream), sizeof *stream);
    if (!stream)
        return dio_fail(-ENOMEM, "%s: out of memory", name);
    *stream = (dart_stream){.client = client, .is_part = writer != NULL};
    int error;
    while ((error = dio_client_open(client->core, name, &stream->core)) == -EAGAIN) {
        wait_for_room(stream);
        if (stream->was_interrupted) {
            free(stream);
            return dio_fail(-EINTR, "%s: interrupted", name);
        }
    }
    if (error) {
        free(stream);
        if (error == -EMFILE)
            return dio_fail(error, "%s: a client may have at most %d streams open", name,
                            DIO_OPEN_STREAMS_MAX);
        return dio_fail(error, "%s: out of memory", name);
    }
    if (writer)
        dio_client_make_part(stream->core, *writer);
    dio_list_init(&stream->in_client);
    dio_list_move_to_end(&client->streams, &stream->in_client);
    *opened = stream;
    return 0;
}

int dio_stream_open(dart_client *client, const char *name, const struct dio_writer *writer,
                    dart_stream **stream)
{
    if (!name || !stream)
        return dio_fail(-EINVAL, "the name is NULL, or there is nowhere to put the stream");
    *stream = NULL;
    char normal[DIO_NAME_MAX_BYTES + 1];
    int error = dio_normalize(name, normal);
    if (error)
        return error;
    struct dio_call call = dio_trace_enter(client);
    error = dio_enter(client);
    error = error ? error : dio_leave_for_now(client, open_stream(client, normal, writer, stream));
    struct dio_tally *tally = tally_of(*stream);
    if (tally) {
        tally->opened_ns = call.start_ns;
        tally->compute_at_open_ns = call.compute_ns;
    }
    dio_trace_leave(call, tally);
    return error;
}

int dart_open(dart_client *client, const char *name, dart_stream **stream)
{
    return dio_stream_open(client, name, NULL, stream);
}

/* Takes at most a block, for each has a checksum of its own. Returns how much that was. */
static uint64_t copy_in(dart_stream *stream, struct dio_span span, const uint8_t *data,
                        uint64_t offset)
{
    dart_client *client = stream->client;
    uint8_t *place = client->memory.buffer + span.start;
    uint64_t size_bytes = dio_min(span.size_bytes, span.room_bytes);
    if (!span.continues_extent)
        dio_hasher_reset(&stream->hasher);
    if (size_bytes > SHORT_WRITE_MAX_BYTES) {
        pthread_mutex_unlock(&client->lock);
        dio_copy_and_hash(place, data, size_bytes, &stream->hasher);
        pthread_mutex_lock(&client->lock);
    } else {
        memcpy(place, data, size_bytes);
        if (span.room_bytes > size_bytes && client->waiting_writers == 0) {
            dio_window_open(&stream->window, place, offset, size_bytes,
                            dio_min(span.room_bytes, WINDOW_MAX_BYTES));
            return size_bytes;
        }
        dio_hasher_add(&stream->hasher, place, size_bytes);
    }
    report_copy(stream, size_bytes);
    return size_bytes;
}

static int copy_at(dart_stream *stream, const uint8_t *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size && !stream->was_interrupted;) {
        struct dio_span span;
        int error = dio_client_reserve(stream->client->core, stream->core, offset + done,
                                       size - done, &span, dio_now_ns());
        if (error == 0) {
            done += copy_in(stream, span, data + done, offset + done);
        } else if (stream_error(stream) == 0) {
            wait_for_room(stream);
        } else {
            break;
        }
    }
    return stream_error(stream);
}

/* The file is about to grow to `offset`, and what dart_truncate dropped must not come back. */
static int zero_stale_bytes(dart_stream *stream, uint64_t offset)
{
    static const uint8_t zeros[4 * DIO_KIB];
    struct dio_range stale = dio_client_stale_range(stream->core, offset);
    int error = 0;
    for (; stale.start < stale.end && !error; stale.start += sizeof zeros) {
        error = copy_at(stream, zeros, dio_min(stale.end - stale.start, sizeof zeros), stale.start);
        close_window(stream);
    }
    return error;
}

static int write_at(dart_stream *stream, const uint8_t *data, size_t size, uint64_t offset)
{
    if (!data && size > 0)
        return fail_stream(stream, -EINVAL, "the data is NULL");
    stream->tally.timed_bytes += size;
    int error = size > 0 ? zero_stale_bytes(stream, offset) : 0;
    return error ? error : copy_at(stream, data, size, offset);
}

static int write_bytes(dart_stream *stream, const void *data, size_t size, uint64_t offset)
{
    int error = size > 0 ? admit(stream, DIO_CONTENTS_BYTES) : 0;
    return error ? error : write_at(stream, data, size, offset);
}

static int write_under_lock(dart_stream *stream, const void *data, size_t size, uint64_t offset)
{
    struct dio_call call;
    int error = enter_stream(stream, &call);
    error =
        error ? error : dio_leave_for_now(stream->client, write_bytes(stream, data, size, offset));
    dio_trace_leave(call, tally_of(stream));
    return error;
}

static inline int write_stream(dart_stream *stream, const void *data, size_t size, uint64_t offset)
{
    if (stream && data && size <= SHORT_WRITE_MAX_BYTES &&
        stream->client->fork_generation == dio_fork_generation &&
        dio_window_append(&stream->window, data, size, offset))
        return 0;
    return write_under_lock(stream, data, size, offset);
}

int dart_pwrite(dart_stream *stream, const void *data, size_t size, uint64_t offset)
{
    return write_stream(stream, data, size, offset);
}

int dart_write(dart_stream *stream, const void *data, size_t size)
{
    int error = write_stream(stream, data, size, stream ? stream->append_offset : 0);
    if (!error)
        stream->append_offset += size;
    return error;
}

/* No window stays open, or a dart_write would slip in unseen. */
static int append_typed(dart_stream *stream, const void *data, size_t size)
{
    int error = admit(stream, DIO_CONTENTS_ARRAYS);
    error = error ? error : write_at(stream, data, size, stream->append_offset);
    close_window(stream);
    stream->append_offset += size;
    return error;
}

int dio_stream_put(dart_stream *stream, const void *data, size_t size)
{
    struct dio_call call;
    int error = enter_stream(stream, &call);
    error = error ? error : dio_leave_for_now(stream->client, append_typed(stream, data, size));
    dio_trace_leave(call, tally_of(stream));
    return error;
}

int dio_stream_spoil(dart_stream *stream, int error)
{
    int refusal = dio_enter(stream->client);
    if (refusal)
        return refusal;
    close_window(stream);
    return dio_leave(stream->client, fail_stream(stream, error, dio_error_text()));
}

static int resize(dart_stream *stream, uint64_t size)
{
    if (admit(stream, DIO_CONTENTS_BYTES) == 0 && zero_stale_bytes(stream, size) == 0)
        dio_client_resize(stream->client->core, stream->core, size, dio_now_ns());
    return stream_error(stream);
}

int dart_truncate(dart_stream *stream, uint64_t size)
{
    struct dio_call call;
    int error = enter_stream(stream, &call);
    error = error ? error : dio_leave_for_now(stream->client, resize(stream, size));
    dio_trace_leave(call, tally_of(stream));
    return error;
}

static int lend(dart_stream *stream, const void *data, size_t size)
{
    dart_client *client = stream->client;
    if (!data || size == 0)
        return write_bytes(stream, data, size, stream->append_offset);
    if (admit(stream, DIO_CONTENTS_BYTES) != 0 ||
        zero_stale_bytes(stream, stream->append_offset) != 0)
        return stream_error(stream);
    struct dio_loan *loan = malloc(sizeof *loan);
    if (!loan)
        return fail_stream(stream, -ENOMEM, "out of memory");
    *loan = (struct dio_loan){.memory = data, .size = size};
    while (stream->was_interrupted ||
           dio_client_lend(client->core, stream->core, stream->append_offset, size, loan,
                           dio_now_ns()) != 0) {
        int error = stream_error(stream);
        if (error) {
            free(loan);
            return error;
        }
        wait_for_room(stream);
    }
    stream->has_lent = true;
    stream->append_offset += size;
    client->stats.bytes_written += size;
    stream->tally.size_bytes += size;
    stream->tally.timed_bytes += size;
    return 0;
}

int dart_lend(dart_stream *stream, const void *data, size_t size)
{
    struct dio_call call;
    int error = enter_stream(stream, &call);
    error = error ? error : dio_leave(stream->client, lend(stream, data, size));
    dio_trace_leave(call, tally_of(stream));
    return error;
}

/* A caller who knows that the stream has failed will not wait for its ticket, so lent memory must
 * be free when this returns, unless it returns -EINTR. */
static int end_stream(dart_stream *stream, bool commit, dart_ticket *ticket_out)
{
    dart_client *client = stream->client;
    dart_ticket ticket = dio_client_outcome(client->core, stream->core).ticket;
    if (commit && stream->was_interrupted)
        fail_stream(stream, -EINTR, INTERRUPTED);
    int error = commit ? stream_error(stream) : 0;
    if (commit)
        dio_client_close(client->core, stream->core, dio_now_ns());
    else
        dio_client_abort(client->core, stream->core, dio_now_ns());
    bool must_wait = stream->has_lent && (error || !commit);
    dio_list_remove(&stream->in_client);
    free(stream->index.bytes);
    free(stream);
    int interruption = 0;
    while (must_wait && !interruption && dio_client_is_pending(client->core, ticket))
        interruption = dio_wait_or_be_interrupted(client, NULL, 0);
    client->last_ticket = dio_max(client->last_ticket, commit ? ticket : 0);
    if (ticket_out)
        *ticket_out = ticket;
    return interruption ? interruption : error;
}

static int end_and_trace(dart_stream *stream, bool commit, dart_ticket *ticket)
{
    struct dio_call call;
    int error = enter_stream(stream, &call);
    if (error) {
        dio_trace_leave(call, NULL);
        return error;
    }
    /* The trace is written without the lock, when the stream is no more. */
    dart_client *client = stream->client;
    struct dio_tally tally = stream->tally;
    tally.size_bytes += stream->copied_bytes;
    char name[DIO_NAME_MAX_BYTES + 1];
    if (call.trace)
        snprintf(name, sizeof name, "%s", dio_client_outcome(client->core, stream->core).name);
    int (*leave)(dart_client *, int) = stream->is_part ? dio_leave_promptly : dio_leave;
    error = leave(client, end_stream(stream, commit, ticket));
    dio_trace_leave_ended(call, &tally, name, commit && !error);
    return error;
}

int dart_close(dart_stream *stream, dart_ticket *ticket)
{
    if (stream && stream->contents == DIO_CONTENTS_ARRAYS)
        dio_put_index(stream);
    return end_and_trace(stream, true, ticket);
}

/* With -EDEADLK the stream is aborted but not freed, for the suspended call still needs it. */
int dart_abort(dart_stream *stream)
{
    int error = end_and_trace(stream, false, NULL);
    if (error == -EDEADLK)
        dio_stream_spoil(stream, dio_fail(DIO_ERROR_ABORTED, "aborted by a signal's handler"));
    return error;
}

int dio_abandon_stream(dart_stream *stream, int error, const char *reason)
{
    close_window(stream);
    fail_stream(stream, error, reason);
    return end_stream(stream, false, NULL);
}

/* An application's threads that write, patch, lend, close and abort. */
#include "world.h"

#include <string.h>

static uint64_t ticket_of(const struct application *application, const struct thread *thread)
{
    return dio_client_outcome(application->core, thread->stream).ticket;
}

static void end_stream(struct application *application, struct thread *thread, bool abort)
{
    if (abort) {
        dio_client_abort(application->core, thread->stream, now_ns);
    } else {
        if (thread->done == thread->unwritten.size)
            world.program->closed(application, thread, ticket_of(application, thread));
        dio_client_close(application->core, thread->stream, now_ns);
    }
    *thread = (struct thread){0};
}

static void fill_span(struct application *application, struct thread *thread)
{
    const struct dio_span *span = &thread->span;
    uint8_t *buffer = application->memory->bytes;
    uint64_t size_bytes = dio_min(span->size_bytes, span->room_bytes);
    memcpy(buffer + span->start, thread->unwritten.bytes + thread->done, size_bytes);
    thread->extent_start = span->continues_extent ? thread->extent_start : span->start;
    dio_client_filled(application->core, thread->stream, size_bytes,
                      dio_checksum(buffer + thread->extent_start,
                                   span->start + size_bytes - thread->extent_start),
                      now_ns);
    thread->done += size_bytes;
    thread->copying = false;
    world.returned_ns = now_ns;
}

static void continue_write(struct application *application, struct thread *thread)
{
    struct dio_span *span = &thread->span;
    if (thread->copying) {
        fill_span(application, thread);
        return;
    }
    uint64_t left = thread->unwritten.size - thread->done;
    bool would_block = dio_client_would_block(application->core, left);
    int error = dio_client_reserve(application->core, thread->stream, thread->offset + thread->done,
                                   left, span, now_ns);
    require(error != -EAGAIN || would_block, "a write waits although would_block said no");
    require(error || span->start + span->size_bytes <= application->config.buffer_bytes,
            "a span lies outside the buffer");
    thread->copying = error == 0;
    if (thread->waiting != (error == -EAGAIN))
        (thread->waiting ? dio_client_end_wait : dio_client_begin_wait)(application->core);
    thread->waiting = error == -EAGAIN;
    if (error && error != -EAGAIN)
        end_stream(application, thread, false);
}

static void lend(struct application *application, struct thread *thread)
{
    struct loan *loan = &application->loans[application->loan_count];
    memcpy(loan->bytes, thread->unwritten.bytes, thread->unwritten.size);
    loan->ticket = ticket_of(application, thread);
    if (dio_client_lend(application->core, thread->stream, thread->offset, thread->unwritten.size,
                        loan, now_ns) != 0) {
        end_stream(application, thread, false);
        return;
    }
    application->loan_count++;
    thread->done = thread->unwritten.size;
}

static void start_write(struct application *application, struct thread *thread)
{
    uint64_t size = 1 + random_below(one_in(2) ? 4 : 3 * BLOCK_BYTES);
    size = dio_max(size, thread->size_min - dio_min(thread->size_min, thread->contents.size));
    bool patch = one_in(3) || thread->append_offset + size > FILE_BYTES;
    thread->offset = patch ? random_below(dio_min(thread->contents.size + 8, FILE_BYTES - size) + 1)
                           : thread->append_offset;
    thread->append_offset += patch ? 0 : size;
    thread->unwritten.size = size;
    thread->done = 0;
    for (uint64_t i = 0; i < size; i++)
        thread->unwritten.bytes[i] = (uint8_t)(1 + random_below(255));
    memcpy(thread->contents.bytes + thread->offset, thread->unwritten.bytes, size);
    thread->contents.size = dio_max(thread->contents.size, thread->offset + size);
    if (one_in(5) && application->loan_count < LOANS_MAX)
        lend(application, thread);
}

void writer_open(struct application *application, struct thread *thread, const char *name)
{
    dio_client_set_phase(application->core, one_in(3)); /* the last one never ends */
    require(dio_client_open(application->core, name, &thread->stream) == 0, "open failed");
}

bool writer_step(struct application *application, struct thread *thread)
{
    if (thread->done < thread->unwritten.size) {
        continue_write(application, thread);
        return thread->copying;
    }
    if (thread->contents.size >= thread->size_min && one_in(world.program->writes_per_stream))
        end_stream(application, thread,
                   !world.is_at_peace && one_in(world.program->streams_per_abort));
    else
        start_write(application, thread);
    return true;
}

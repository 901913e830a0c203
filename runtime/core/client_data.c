/* How written bytes enter a stream, are cut into extents, and are let go. */
#include "core/client_private.h"

#include <errno.h>
#include <stdlib.h>

/* Below this a file is not worth direct I/O, and padding would only fragment the buffer. */
#define ALIGNED_FILE_MIN_BYTES (256 * DIO_KIB)

static struct dio_segment *last_segment(const struct dio_client_stream *stream)
{
    return dio_list_last(&stream->segments, struct dio_segment, in_stream);
}

static uint64_t spare_bytes(const struct dio_segment *segment)
{
    return segment && !segment->loan ? segment->allotment.size_bytes - segment->size_bytes : 0;
}

uint64_t dio_stream_pinned_bytes(const struct dio_client_stream *stream)
{
    const struct dio_segment *last = last_segment(stream);
    if (!last || last->loan)
        return 0;
    return spare_bytes(last) + dio_min(stream->written - stream->sealed, last->size_bytes);
}

static uint64_t bytes_to_block_end(const struct dio_client *client, uint64_t offset)
{
    return client->block_bytes - offset % client->block_bytes;
}

static void seal_up_to(struct dio_client *client, struct dio_client_stream *stream,
                       uint64_t position, uint64_t now_ns)
{
    if (position <= stream->sealed)
        return;
    stream->sealed = position;
    last_segment(stream)->sealed_ns = now_ns;
    dio_stream_wake(client, stream, now_ns);
}

/* Lets a partial block go out as it is, and gives back the room kept for the rest of it. */
void dio_stream_seal(struct dio_client *client, struct dio_client_stream *stream, uint64_t now_ns)
{
    struct dio_segment *last = last_segment(stream);
    if (spare_bytes(last) > 0)
        dio_buffer_return_back(&client->buffer, &last->allotment, spare_bytes(last));
    seal_up_to(client, stream, stream->written, now_ns);
}

/* A call is about to wait. Partial blocks would pin the very space that it waits for. */
static void seal_all(struct dio_client *client, uint64_t now_ns)
{
    dio_list_each (stream, &client->open, struct dio_client_stream, in_client) {
        if (!stream->copying)
            dio_stream_seal(client, stream, now_ns);
    }
}

static int append_segment(struct dio_client *client, struct dio_client_stream *stream,
                          uint64_t offset, struct dio_segment **appended)
{
    if (client->segment_count >= DIO_SEGMENTS_MAX)
        return -EAGAIN;
    struct dio_segment *segment = calloc(1, sizeof *segment);
    if (!segment)
        return -ENOMEM;
    segment->position = stream->written;
    segment->offset = offset;
    dio_list_init(&segment->allotment.in_buffer);
    dio_list_init(&segment->in_stream);
    dio_list_move_to_end(&stream->segments, &segment->in_stream);
    client->segment_count++;
    *appended = segment;
    return 0;
}

static void free_segment(struct dio_client *client, struct dio_segment *segment)
{
    dio_list_remove(&segment->in_stream);
    client->segment_count--;
    free(segment);
}

/* Room is taken up to the end of a block of the file, if the stream's share allows, so that extents
 * match the chunks whose checksums the destination keeps. Scraps are worth taking only if they save
 * the call from waiting, or if nothing better will ever come. */
static struct dio_demand demand_for(const struct dio_client *client, uint64_t offset,
                                    uint64_t size_bytes)
{
    const struct dio_buffer *buffer = &client->buffer;
    uint64_t most_bytes = size_bytes + dio_sharing_spare_bytes(client, offset + size_bytes);
    return (struct dio_demand){
        .head_bytes = dio_min(bytes_to_block_end(client, offset), most_bytes),
        .step_bytes = client->block_bytes,
        .most_bytes = most_bytes,
        .accept_less = size_bytes <= buffer->free_bytes || buffer->free_bytes == buffer->size_bytes,
        .alignment_bytes =
            offset + size_bytes >= ALIGNED_FILE_MIN_BYTES ? client->alignment_bytes : 0,
        .offset = offset,
    };
}

/* On success the stream's last segment has room at `offset`. */
static int make_room(struct dio_client *client, struct dio_client_stream *stream, uint64_t offset,
                     uint64_t size_bytes, uint64_t now_ns)
{
    struct dio_segment *last = last_segment(stream);
    if (last && !last->loan && last->offset + last->size_bytes == offset) {
        if (spare_bytes(last) > 0 || dio_buffer_extend(&client->buffer, &last->allotment,
                                                       demand_for(client, offset, size_bytes)))
            return 0;
    }
    dio_stream_seal(client, stream, now_ns);
    if (dio_sharing_holds_back(client, stream, offset + size_bytes))
        return -EAGAIN;
    int error = append_segment(client, stream, offset, &last);
    if (error)
        return error;
    if (dio_buffer_grant(&client->buffer, &last->allotment, demand_for(client, offset, size_bytes)))
        return 0;
    free_segment(client, last);
    return -EAGAIN;
}

static int make_room_or_reclaim(struct dio_client *client, struct dio_client_stream *stream,
                                uint64_t offset, uint64_t size_bytes, uint64_t now_ns)
{
    dio_sharing_begin_write(client, stream, offset, size_bytes);
    int error = make_room(client, stream, offset, size_bytes, now_ns);
    if (error != -EAGAIN || dio_sharing_holds_back(client, stream, offset + size_bytes))
        return error;
    seal_all(client, now_ns);
    dio_sharing_divide(client);
    error = make_room(client, stream, offset, size_bytes, now_ns);
    if (error == -EAGAIN)
        dio_sharing_note_wait(client);
    return error;
}

static int check_write(struct dio_client *client, struct dio_client_stream *stream, uint64_t offset,
                       uint64_t size_bytes, uint64_t now_ns)
{
    if (offset > DIO_FILE_MAX_BYTES || size_bytes > DIO_FILE_MAX_BYTES - offset)
        dio_client_fail(client, stream, -EFBIG, "a file may be at most 64 TiB", now_ns);
    return stream->error;
}

static int fail_without_memory(struct dio_client *client, struct dio_client_stream *stream,
                               int error, uint64_t now_ns)
{
    if (error == -ENOMEM)
        dio_client_fail(client, stream, error, "out of memory", now_ns);
    return error;
}

int dio_client_reserve(struct dio_client *client, struct dio_client_stream *stream, uint64_t offset,
                       uint64_t size_bytes, struct dio_span *span, uint64_t now_ns)
{
    int error = check_write(client, stream, offset, size_bytes, now_ns);
    if (error)
        return error;
    error = make_room_or_reclaim(client, stream, offset, size_bytes, now_ns);
    if (error)
        return fail_without_memory(client, stream, error, now_ns);
    const struct dio_segment *last = last_segment(stream);
    span->start = last->allotment.start + last->size_bytes;
    span->size_bytes = dio_min(size_bytes, spare_bytes(last));
    span->room_bytes = dio_min(dio_min(bytes_to_block_end(client, offset), spare_bytes(last)),
                               DIO_FILE_MAX_BYTES - offset);
    span->continues_extent = dio_checksums_continue(stream);
    stream->copying = true;
    return 0;
}

static void account(struct dio_client_stream *stream, struct dio_segment *segment,
                    uint64_t size_bytes)
{
    segment->size_bytes += size_bytes;
    stream->written += size_bytes;
    stream->size_bytes = dio_max(stream->size_bytes, segment->offset + segment->size_bytes);
    stream->written_end = dio_max(stream->written_end, segment->offset + segment->size_bytes);
}

void dio_client_filled(struct dio_client *client, struct dio_client_stream *stream,
                       uint64_t size_bytes, uint64_t checksum, uint64_t now_ns)
{
    struct dio_segment *last = last_segment(stream);
    dio_checksums_note(client, stream, size_bytes, checksum);
    account(stream, last, size_bytes);
    stream->copying = false;
    uint64_t partial_bytes = (last->offset + last->size_bytes) % client->block_bytes;
    seal_up_to(client, stream, stream->written - dio_min(partial_bytes, last->size_bytes), now_ns);
    if (stream->link == DIO_STREAM_SETTLED) /* it failed during the copy */
        dio_stream_wake(client, stream, now_ns);
}

int dio_stream_add_loan(struct dio_client *client, struct dio_client_stream *stream,
                        uint64_t offset, uint64_t size_bytes, void *loan, uint64_t loan_offset,
                        uint64_t now_ns)
{
    dio_stream_seal(client, stream, now_ns);
    struct dio_segment *segment = last_segment(stream);
    if (!segment || segment->loan != loan || segment->offset + segment->size_bytes != offset ||
        segment->allotment.start + segment->size_bytes != loan_offset) {
        int error = append_segment(client, stream, offset, &segment);
        if (error)
            return error;
        segment->loan = loan;
        segment->allotment.start = loan_offset;
    }
    account(stream, segment, size_bytes);
    dio_stream_seal(client, stream, now_ns);
    return 0;
}

int dio_client_lend(struct dio_client *client, struct dio_client_stream *stream, uint64_t offset,
                    uint64_t size_bytes, void *loan, uint64_t now_ns)
{
    int error = check_write(client, stream, offset, size_bytes, now_ns);
    if (error)
        return error;
    error = dio_stream_add_loan(client, stream, offset, size_bytes, loan, 0, now_ns);
    return fail_without_memory(client, stream, error, now_ns);
}

int dio_client_resize(struct dio_client *client, struct dio_client_stream *stream,
                      uint64_t size_bytes, uint64_t now_ns)
{
    int error = check_write(client, stream, size_bytes, 0, now_ns);
    if (!error)
        stream->size_bytes = size_bytes;
    return error;
}

struct dio_range dio_client_stale_range(const struct dio_client_stream *stream, uint64_t offset)
{
    return (struct dio_range){stream->size_bytes, dio_min(offset, stream->written_end)};
}

bool dio_client_would_block(const struct dio_client *client, uint64_t size_bytes)
{
    uint64_t free_bytes = client->buffer.free_bytes;
    dio_list_each (stream, &client->open, struct dio_client_stream, in_client) {
        if (!stream->copying)
            free_bytes += spare_bytes(last_segment(stream));
    }
    return size_bytes > (client->segment_count < DIO_SEGMENTS_MAX ? free_bytes : 0) ||
           dio_sharing_may_hold_back(client, size_bytes);
}

int dio_stream_cut_extent(struct dio_client *client, struct dio_client_stream *stream,
                          struct dio_client_action *action, uint64_t now_ns)
{
    struct dio_segment *segment = stream->unannounced;
    if (!segment)
        segment = dio_list_first(&stream->segments, struct dio_segment, in_stream);
    while (segment->position + segment->size_bytes <= stream->announced)
        segment = dio_list_next(&stream->segments, segment, struct dio_segment, in_stream);
    stream->unannounced = segment;

    uint64_t skipped_bytes = stream->announced - segment->position;
    uint64_t offset = segment->offset + skipped_bytes;
    uint64_t end = dio_min(stream->sealed, segment->position + segment->size_bytes);
    struct dio_extent *extent = &action->message.extent;
    action->loan = segment->loan;
    *extent = (struct dio_extent){
        .position = stream->announced,
        .offset = offset,
        .address = segment->allotment.start + skipped_bytes,
        .age_ns = now_ns - dio_min(now_ns, segment->sealed_ns),
        .length = (uint32_t)dio_min(end - stream->announced, bytes_to_block_end(client, offset)),
    };
    dio_checksums_apply(stream, extent);
    int error =
        segment->loan && client->bounce.size_bytes ? dio_bounce_take(client, stream, action) : 0;
    extent->encoded_length = extent->length;
    stream->announced += error ? 0 : extent->length;
    return fail_without_memory(client, stream, error, now_ns);
}

static void release_front(struct dio_client *client, struct dio_segment *segment, uint64_t bytes)
{
    segment->position += bytes;
    segment->offset += bytes;
    segment->size_bytes -= bytes;
    if (segment->loan)
        segment->allotment.start += bytes;
    else
        dio_buffer_return_front(&client->buffer, &segment->allotment, bytes);
}

void dio_stream_release(struct dio_client *client, struct dio_client_stream *stream,
                        uint64_t position)
{
    stream->released = dio_max(stream->released, position);
    dio_checksums_release(client, stream);
    dio_bounce_release(client, stream, stream->released);
    dio_list_each (segment, &stream->segments, struct dio_segment, in_stream) {
        release_front(client, segment,
                      dio_min(segment->size_bytes, stream->released - segment->position));
        bool being_filled = spare_bytes(segment) > 0 && stream->link != DIO_STREAM_SETTLED;
        if (segment->size_bytes > 0 || being_filled)
            return;
        if (stream->unannounced == segment)
            stream->unannounced = NULL;
        if (segment->loan) {
            dio_list_move_to_end(&client->spent_loans, &segment->in_stream);
        } else {
            dio_buffer_return(&client->buffer, &segment->allotment);
            free_segment(client, segment);
        }
    }
}

void *dio_client_take_spent_loan(struct dio_client *client)
{
    struct dio_segment *segment =
        dio_list_first(&client->spent_loans, struct dio_segment, in_stream);
    if (!segment)
        return NULL;
    void *loan = segment->loan;
    free_segment(client, segment);
    return loan;
}

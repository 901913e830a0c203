/* The calls of dartio.h that dartio.f90 cannot make as they are: they take descriptors, or numbers
 * that may be negative. */
#include "client/fortran_handles.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* Short runs are packed into pieces. A write's stays in the cache; a read's costs a round trip. */
#define WRITE_PIECE_BYTES (16 * DIO_KIB)
#define READ_PIECE_BYTES (16 * DIO_MIB)

void dio_fortran_set_integer(const struct dio_dialect *compiler, void *integer, int value)
{
    if (compiler->stat_bytes == sizeof(int64_t))
        *(int64_t *)integer = value;
    else
        *(int32_t *)integer = value;
}

void dio_fortran_report(const struct dio_dialect *compiler, int error, void *stat)
{
    if (stat) {
        dio_fortran_set_integer(compiler, stat, error);
    } else if (error && compiler->halt) {
        compiler->halt();
    } else if (error) {
        dio_log("dartio: %s", dio_error_text());
        abort();
    }
}

int dio_fortran_not_open(const char *what)
{
    return dio_fail(-EINVAL, "the %s is not open", what);
}

/* gfortran describes both alike, and to take them for empty would lose an array in silence. */
int dio_fortran_check_size(const struct dio_section *data)
{
    if (!data->assumed_size)
        return 0;
    return dio_fail(-EINVAL, "the array is assumed-size, or an empty range like 5:3 that looks the "
                             "same; pass a(1:n), with n at least 0");
}

int dio_fortran_each_piece(const struct dio_section *data, dio_piece_taker *take, void *context)
{
    struct dio_walk walk = dio_walk_start(data);
    bool in_place = walk.run_bytes == walk.size_bytes || walk.run_bytes >= WRITE_PIECE_BYTES;
    uint8_t packed[WRITE_PIECE_BYTES];
    size_t done = 0;
    int error;
    do {
        size_t size = in_place ? walk.run_bytes : dio_min(walk.size_bytes - done, sizeof packed);
        const uint8_t *piece = packed;
        if (in_place && size > 0)
            piece = dio_walk_take(&walk, size);
        else
            dio_walk_gather(&walk, packed, size);
        error = take(context, piece, size, done);
        done += size;
    } while (done < walk.size_bytes && !error);
    return error;
}

/* As after any failed write, the stream will commit nothing. */
static int refuse(dart_stream *stream, const char *reason)
{
    return dio_stream_spoil(stream, dio_fail(-EINVAL, "%s", reason));
}

struct write {
    dart_stream *stream;
    const int64_t *offset; /* or NULL, to append */
};

static int write_piece(void *context, const void *piece, size_t size, size_t done)
{
    const struct write *write = context;
    return write->offset ? dart_pwrite(write->stream, piece, size, (uint64_t)*write->offset + done)
                         : dart_write(write->stream, piece, size);
}

static int write_section(dart_stream *stream, const struct dio_section *data, const int64_t *offset)
{
    if (dio_fortran_check_size(data) != 0)
        return dio_stream_spoil(stream, -EINVAL);
    if (offset && *offset < 0)
        return refuse(stream, "the offset is negative");
    return dio_fortran_each_piece(data, write_piece, &(struct write){stream, offset});
}

static int lend_section(dart_stream *stream, const struct dio_section *data)
{
    if (dio_fortran_check_size(data) != 0)
        return dio_stream_spoil(stream, -EINVAL);
    struct dio_walk walk = dio_walk_start(data);
    if (walk.run_bytes != walk.size_bytes)
        return refuse(stream, "only a contiguous array can be lent; use dart_write for this one");
    return dart_lend(stream, data->first, walk.size_bytes);
}

static int read_in_pieces(dart_client *client, const char *name, struct dio_walk *walk,
                          uint64_t offset)
{
    uint8_t *packed = malloc(dio_min(walk->size_bytes, READ_PIECE_BYTES));
    int error = packed ? 0 : dio_fail(-ENOMEM, "%s: out of memory", name);
    for (size_t done = 0; done < walk->size_bytes && !error; done += READ_PIECE_BYTES) {
        size_t size = dio_min(walk->size_bytes - done, READ_PIECE_BYTES);
        error = dart_read(client, name, packed, size, offset + done);
        if (!error)
            dio_walk_scatter(walk, packed, size);
    }
    free(packed);
    return error;
}

static int read_section(dart_client *client, const char *name, const struct dio_section *data,
                        int64_t offset)
{
    if (dio_fortran_check_size(data) != 0)
        return dio_fail(-EINVAL, "%s: %s", name, dio_error_text());
    if (offset < 0)
        return dio_fail(-EINVAL, "%s: the offset is negative", name);
    struct dio_walk walk = dio_walk_start(data);
    if (walk.run_bytes == walk.size_bytes)
        return dart_read(client, name, data->first, walk.size_bytes, (uint64_t)offset);
    return read_in_pieces(client, name, &walk, (uint64_t)offset);
}

static void write_data(const struct dio_fortran_stream *stream, const struct dio_descriptor *data,
                       const int64_t *offset, void *stat)
{
    int error = stream->handle ? 0 : dio_fortran_not_open("stream");
    if (!error) {
        struct dio_section section = dio_section_of(data, &stream->compiler.layout);
        error = write_section(stream->handle, &section, offset);
    }
    dio_fortran_report(&stream->compiler, error, stat);
}

void dart_fortran_write(const struct dio_fortran_stream *stream, const struct dio_descriptor *data,
                        void *stat)
{
    write_data(stream, data, NULL, stat);
}

void dart_fortran_pwrite_64(const struct dio_fortran_stream *stream,
                            const struct dio_descriptor *data, int64_t offset, void *stat)
{
    write_data(stream, data, &offset, stat);
}

void dart_fortran_pwrite_32(const struct dio_fortran_stream *stream,
                            const struct dio_descriptor *data, int32_t offset, void *stat)
{
    dart_fortran_pwrite_64(stream, data, offset, stat);
}

void dart_fortran_lend(const struct dio_fortran_stream *stream, const struct dio_descriptor *data,
                       void *stat)
{
    int error = stream->handle ? 0 : dio_fortran_not_open("stream");
    if (!error) {
        struct dio_section section = dio_section_of(data, &stream->compiler.layout);
        error = lend_section(stream->handle, &section);
    }
    dio_fortran_report(&stream->compiler, error, stat);
}

void dart_fortran_read_64(const struct dio_fortran_client *client,
                          const struct dio_descriptor *name, const struct dio_descriptor *data,
                          int64_t offset, void *stat)
{
    int error = client->handle ? 0 : dio_fortran_not_open("client");
    if (!error) {
        struct dio_section section = dio_section_of(data, &client->compiler.layout);
        char *trimmed = dio_trimmed_copy(name);
        error = trimmed ? read_section(client->handle, trimmed, &section, offset)
                        : dio_fail(-ENOMEM, "out of memory");
        free(trimmed);
    }
    dio_fortran_report(&client->compiler, error, stat);
}

void dart_fortran_read_32(const struct dio_fortran_client *client,
                          const struct dio_descriptor *name, const struct dio_descriptor *data,
                          int32_t offset, void *stat)
{
    dart_fortran_read_64(client, name, data, offset, stat);
}

int dart_fortran_open_step(dart_client *client, const char *series, int64_t step,
                           dart_stream **stream)
{
    if (step < 0)
        return dio_fail(-EINVAL, "%s: step %" PRId64 " is negative", series, step);
    return dart_open_step(client, series, (uint64_t)step, stream);
}

/* A program that falls back from a damaged step 0 asks for -1, and must not get the newest. */
int dart_fortran_latest_step(dart_client *client, const char *series, int64_t at_most,
                             uint64_t *step, uint32_t *writers)
{
    if (at_most < 0)
        return dio_fail(-ENOENT, "%s: there is no step up to %" PRId64, series, at_most);
    return dart_latest_step(client, series, (uint64_t)at_most, step, writers);
}

/* Any negative `after` is before the first. `*step` changes only for a step or a gap, and only to
 * what the caller's variable holds. */
int dart_fortran_next_step(dart_client *client, const char *series, int64_t after, double seconds,
                           int64_t most, int64_t *step, uint32_t *writers)
{
    uint64_t found = 0;
    int error = dart_next_step(client, series, after < 0 ? DART_BEFORE_FIRST : (uint64_t)after,
                               seconds, &found, writers);
    if (error && error != -EOVERFLOW)
        return error;
    if (found > (uint64_t)most)
        return dio_fail(-ERANGE, "%s: step %" PRIu64 " does not fit the kind of the argument step",
                        series, found);
    *step = (int64_t)found;
    return error;
}

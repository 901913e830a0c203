/* The calls of dartio.h that write typed arrays: elements now, and their description at the close.
 */
#include "arrays/index.h"
#include "client/client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* To read another byte as C's bool is undefined, and HDF5's enum has no name for it. So none is
 * stored. Leaves `*copy` NULL if the values need no change; otherwise free it. */
static int normalize_bools(dart_type type, const uint8_t *values, size_t count, uint8_t **copy)
{
    *copy = NULL;
    if (type != DART_BOOL || !values)
        return 0;
    uint64_t bits = 0, word;
    size_t done = 0;
    for (; count - done >= sizeof word; done += sizeof word) {
        memcpy(&word, values + done, sizeof word);
        bits |= word;
    }
    for (; done < count; done++)
        bits |= values[done];
    if (!(bits & ~UINT64_C(0x0101010101010101)))
        return 0;
    if (!(*copy = malloc(count)))
        return dio_fail(-ENOMEM, "out of memory for a copy of the bools as 0 and 1");
    for (size_t i = 0; i < count; i++)
        (*copy)[i] = values[i] != 0;
    return 0;
}

static int describe(dart_stream *stream, struct dio_entry entry)
{
    uint8_t *bools = NULL;
    int error = dio_entry_check(&entry);
    error = error ? error : normalize_bools(entry.type, entry.values, entry.count, &bools);
    entry.values = bools ? bools : entry.values;
    error = error ? error : dio_index_add(&stream->index, &entry);
    free(bools);
    return error;
}

int dio_describe_box(dart_stream *stream, const char *variable, dart_type type, int ndim,
                     const uint64_t *shape, const uint64_t *start, const uint64_t *count,
                     struct dio_entry *box)
{
    *box = (struct dio_entry){DIO_ENTRY_BOX, variable, type, .offset = stream->append_offset};
    int error = dio_check_dims(variable, ndim, shape);
    if (error)
        return error;
    box->box = dio_box_make(ndim, start, count ? count : shape);
    memcpy(box->shape, dio_box_make(ndim, NULL, shape).count, sizeof box->shape);
    return describe(stream, *box);
}

int dio_put_elements(dart_stream *stream, const struct dio_entry *box, const void *elements)
{
    size_t size = dio_box_volume(&box->box) * dio_type_bytes(box->type);
    uint8_t *bools;
    int error = normalize_bools(box->type, elements, size, &bools);
    if (error)
        return dio_stream_spoil(stream, error);
    elements = bools ? bools : elements;
    error = dio_stream_put(stream, elements, size);
    if (!error)
        dio_annotate(&stream->client->annotators, box, elements, &stream->index);
    free(bools);
    return error;
}

/* A step that lacks one of its boxes must not pass for complete, so a bad call fails the stream. */
int dart_put(dart_stream *stream, const char *variable, dart_type type, int ndim,
             const uint64_t *shape, const uint64_t *start, const uint64_t *count, const void *data)
{
    if (!stream)
        return dio_enter(NULL);
    struct dio_entry box;
    int error = dio_describe_box(stream, variable, type, ndim, shape, start, count, &box);
    return error ? dio_stream_spoil(stream, error) : dio_put_elements(stream, &box, data);
}

int dart_put_attribute(dart_stream *stream, const char *variable, const char *attribute,
                       dart_type type, size_t count, const void *values)
{
    if (!stream)
        return dio_enter(NULL);
    struct dio_entry entry = {
        DIO_ENTRY_ATTRIBUTE, variable ? variable : "", type, .name = attribute, values, count};
    int error = describe(stream, entry);
    return error ? dio_stream_spoil(stream, error) : dio_stream_put(stream, NULL, 0);
}

void dio_put_index(dart_stream *stream)
{
    int error = dio_index_seal(&stream->index);
    if (error)
        dio_stream_spoil(stream, error);
    else
        dio_stream_put(stream, stream->index.bytes, stream->index.size);
}

int dio_check_dims(const char *variable, int ndim, const uint64_t *dims)
{
    if (!variable)
        return dio_fail(-EINVAL, "the variable's name is NULL");
    if (ndim < 0 || ndim > DART_MAX_DIMS)
        return dio_fail(-EINVAL, "%.255s: an array has 0 to %d dimensions, not %d", variable,
                        DART_MAX_DIMS, ndim);
    return ndim == 0 || dims ? 0
                             : dio_fail(-EINVAL, "%.255s: the array's sizes are NULL", variable);
}

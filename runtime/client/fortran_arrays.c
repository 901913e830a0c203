/* The typed calls of dartio.f90. An array's first dimension in Fortran is its last in C, so that no
 * element has to move. Integers come as descriptors too, and so may be of any kind. */
#include "client/fortran_handles.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

struct name {
    char text[DIO_NAME_MAX_BYTES + 2]; /* it has room to be too long, and so to be refused */
};

static struct name name_of(const struct dio_descriptor *string)
{
    struct name name;
    size_t length = dio_min(dio_trimmed_length(string), sizeof name.text - 1);
    if (length > 0)
        memcpy(name.text, string->base_addr, length);
    name.text[length] = '\0';
    return name;
}

/* Fills `numbers` from the back. */
static int read_numbers(const struct dio_descriptor *array, const struct dio_layout *layout,
                        const char *what, int count, uint64_t *numbers)
{
    struct dio_section section = dio_section_of(array, layout);
    struct dio_walk walk = dio_walk_start(&section);
    dart_type type = dio_type_of(array, layout);
    if (type != DART_INT32 && type != DART_INT64)
        return dio_fail(-EINVAL, "%s must be of integer(int32) or integer(int64)", what);
    if (walk.size_bytes != (size_t)count * section.element_bytes)
        return dio_fail(-EINVAL, "%s has %zu numbers, and needs %d", what,
                        walk.size_bytes / section.element_bytes, count);
    while (count-- > 0) {
        const void *place = dio_walk_take(&walk, section.element_bytes);
        int64_t number = type == DART_INT32 ? *(const int32_t *)place : *(const int64_t *)place;
        if (number < 0)
            return dio_fail(-EINVAL, "%s is negative: %" PRId64, what, number);
        numbers[count] = (uint64_t)number;
    }
    return 0;
}

/* An argument with elements, as C sees it. */
struct array {
    struct dio_section section;
    dart_type type;
    int ndim;
    uint64_t start[DART_MAX_DIMS], count[DART_MAX_DIMS];
    size_t size_bytes;
    bool contiguous;
    int8_t truth; /* if it is logical */
};

/* `start` may be NULL. */
static int read_array(const struct dio_descriptor *data, const struct dio_descriptor *start,
                      const struct dio_layout *layout, struct array *array)
{
    *array = (struct array){dio_section_of(data, layout), dio_type_of(data, layout)};
    struct dio_walk walk = dio_walk_start(&array->section);
    array->size_bytes = walk.size_bytes;
    array->contiguous = walk.run_bytes == walk.size_bytes;
    if (array->type == DART_BOOL)
        array->truth = dio_truth_of(data, layout);
    array->ndim = array->section.rank;
    for (int d = 0; d < array->ndim; d++)
        array->count[array->ndim - 1 - d] = (uint64_t)array->section.extents[d];
    if (!array->type || (array->type == DART_TEXT && array->ndim > 0))
        return dio_fail(-EINVAL, "the data must be integer or real of up to 64 bits, complex of "
                                 "kind real32 or real64, logical of the default kind or c_bool, or "
                                 "for an attribute one string");
    int error = dio_fortran_check_size(&array->section);
    return error || !start ? error
                           : read_numbers(start, layout, "start", array->ndim, array->start);
}

static size_t count_of(const struct array *array)
{
    struct dio_box box = dio_box_make(array->ndim, NULL, array->count);
    return dio_box_volume(&box);
}

static void gather_logicals(const struct array *array, uint8_t *bools)
{
    struct dio_walk walk = dio_walk_start(&array->section);
    size_t width = array->section.element_bytes;
    for (size_t done = 0; done < walk.size_bytes; done += walk.run_bytes) {
        const uint8_t *run = dio_walk_take(&walk, walk.run_bytes);
        for (size_t start = 0; start < walk.run_bytes; start += width) {
            uint8_t bits = 0;
            for (size_t byte = 0; byte < width; byte++)
                bits |= run[start + byte];
            *bools++ = bits != 0;
        }
    }
}

static void scatter_logicals(const struct array *array, const uint8_t *bools)
{
    struct dio_walk walk = dio_walk_start(&array->section);
    size_t width = array->section.element_bytes;
    size_t lowest = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? 0 : width - 1;
    for (size_t done = 0; done < walk.size_bytes; done += walk.run_bytes) {
        uint8_t *run = dio_walk_take(&walk, walk.run_bytes);
        memset(run, 0, walk.run_bytes);
        for (size_t start = 0; start < walk.run_bytes; start += width, bools++) {
            if (array->truth > 0)
                run[start + lowest] = *bools != 0;
            else if (*bools)
                memset(run + start, 0xff, width);
        }
    }
}

static bool is_as_in_c(const struct array *array)
{
    return array->contiguous &&
           (!array->truth || (array->truth == 1 && array->section.element_bytes == 1));
}

/* Finds memory with the elements as C has them: their own, if it can. Pass it to `release`. */
static int stage(const struct array *array, bool fill, uint8_t **memory)
{
    *memory = array->section.first;
    if (is_as_in_c(array))
        return 0;
    *memory = malloc(dio_max(array->truth ? count_of(array) : array->size_bytes, 1));
    if (!*memory)
        return dio_fail(-ENOMEM, "out of memory for a contiguous copy of the array");
    struct dio_walk walk = dio_walk_start(&array->section);
    if (fill && array->truth)
        gather_logicals(array, *memory);
    else if (fill)
        dio_walk_gather(&walk, *memory, array->size_bytes);
    return 0;
}

static void release(const struct array *array, bool copy_back, uint8_t *memory)
{
    if (!memory || is_as_in_c(array))
        return;
    struct dio_walk walk = dio_walk_start(&array->section);
    if (copy_back && array->truth)
        scatter_logicals(array, memory);
    else if (copy_back)
        dio_walk_scatter(&walk, memory, array->size_bytes);
    free(memory);
}

static int explain_order(int error)
{
    bool shows_sizes = error == -EINVAL || error == -EOVERFLOW || error == -ENODATA;
    if (!shows_sizes || !strstr(dio_error_text(), " ("))
        return error;
    return dio_fail(error, "%s (sizes are in C's order, the reverse of Fortran's)",
                    dio_error_text());
}

/* As in C, any error fails the stream. */
static void end_put(const struct dio_fortran_stream *stream, int error, void *stat)
{
    if (error && stream->handle)
        error = dio_stream_spoil(stream->handle, error);
    dio_fortran_report(&stream->compiler, error, stat);
}

static int put_piece(void *stream, const void *piece, size_t size, size_t done)
{
    (void)done;
    return dio_stream_put(stream, piece, size);
}

/* Only operators and logicals need a section to be in one piece. */
static int put_array(dart_stream *stream, const char *variable, const struct array *array,
                     const uint64_t *shape)
{
    struct dio_entry box;
    int error = explain_order(dio_describe_box(stream, variable, array->type, array->ndim, shape,
                                               array->start, array->count, &box));
    if (error || (stream->client->annotators.chain->count == 0 && !array->truth))
        return error ? error : dio_fortran_each_piece(&array->section, put_piece, stream);
    uint8_t *elements;
    error = stage(array, true, &elements);
    error = error ? error : dio_put_elements(stream, &box, elements);
    release(array, false, elements);
    return error;
}

void dart_fortran_put(const struct dio_fortran_stream *stream,
                      const struct dio_descriptor *variable, const struct dio_descriptor *shape,
                      const struct dio_descriptor *start, const struct dio_descriptor *data,
                      void *stat)
{
    const struct dio_layout *layout = &stream->compiler.layout;
    struct array array = {0};
    uint64_t sizes[DART_MAX_DIMS];
    struct name name = name_of(variable);
    int error =
        stream->handle ? read_array(data, start, layout, &array) : dio_fortran_not_open("stream");
    if (!error && shape)
        error = read_numbers(shape, layout, "shape", array.ndim, sizes);
    if (error)
        error = dio_fail(error, "%.255s: %s", name.text, dio_error_text());
    else
        error = put_array(stream->handle, name.text, &array, shape ? sizes : array.count);
    end_put(stream, error, stat);
}

void dart_fortran_put_attribute(const struct dio_fortran_stream *stream,
                                const struct dio_descriptor *variable,
                                const struct dio_descriptor *attribute,
                                const struct dio_descriptor *values, void *stat)
{
    struct array array = {0};
    uint8_t *memory = NULL;
    int error = stream->handle ? read_array(values, NULL, &stream->compiler.layout, &array)
                               : dio_fortran_not_open("stream");
    error = error ? error : stage(&array, true, &memory);
    if (!error) {
        size_t count = array.type == DART_TEXT ? dio_trimmed_length(values) : count_of(&array);
        error = dart_put_attribute(stream->handle, name_of(variable).text, name_of(attribute).text,
                                   array.type, count, memory);
    }
    release(&array, false, memory);
    end_put(stream, error, stat);
}

/* What every reading call starts with. */
struct place {
    int error;
    dart_client *client;
    struct name series, variable;
    uint64_t step;
};

static struct place place_of(const struct dio_fortran_client *client,
                             const struct dio_descriptor *series, const struct dio_descriptor *step,
                             const struct dio_descriptor *variable)
{
    struct place place = {0, client->handle, name_of(series), name_of(variable)};
    place.error = client->handle
                      ? read_numbers(step, &client->compiler.layout, "the step", 1, &place.step)
                      : dio_fortran_not_open("client");
    return place;
}

static int inquire(const struct place *at, dart_info *info)
{
    *info = (dart_info){0};
    return at->error ? at->error
                     : dart_inquire(at->client, at->series.text, at->step, at->variable.text, info);
}

void dart_fortran_inquire(const struct dio_fortran_client *client,
                          const struct dio_descriptor *series, const struct dio_descriptor *step,
                          const struct dio_descriptor *variable, dart_info *info, void *stat)
{
    struct place at = place_of(client, series, step, variable);
    dart_info in_c;
    int error = explain_order(inquire(&at, &in_c));
    *info = (dart_info){in_c.type, in_c.ndim};
    for (int d = 0; d < in_c.ndim; d++)
        info->shape[d] = in_c.shape[in_c.ndim - 1 - d];
    dio_fortran_report(&client->compiler, error, stat);
}

/* To fill a smaller array with a corner of the variable would hide a mistake. */
static int check_whole(const struct place *at, const struct array *array)
{
    dart_info info;
    int error = inquire(at, &info);
    if (error || (info.ndim == array->ndim && !memcmp(info.shape, array->count, sizeof info.shape)))
        return error;
    return dio_fail(-EINVAL, "%s has the shape %s, not %s; give a start to read a part of it",
                    at->variable.text, dio_format_dims(info.ndim, info.shape).text,
                    dio_format_dims(array->ndim, array->count).text);
}

void dart_fortran_get(const struct dio_fortran_client *client, const struct dio_descriptor *series,
                      const struct dio_descriptor *step, const struct dio_descriptor *variable,
                      const struct dio_descriptor *start, const struct dio_descriptor *data,
                      void *stat)
{
    struct place at = place_of(client, series, step, variable);
    struct array array = {0};
    uint8_t *memory = NULL;
    int error = at.error ? at.error : read_array(data, start, &client->compiler.layout, &array);
    if (!error) {
        error = start ? 0 : check_whole(&at, &array);
        error = error ? error : stage(&array, false, &memory);
        error = explain_order(error ? error
                                    : dart_get(at.client, at.series.text, at.step, at.variable.text,
                                               array.type, array.ndim, array.start, array.count,
                                               memory));
    }
    release(&array, !error, memory);
    dio_fortran_report(&client->compiler, error, stat);
}

static int inquire_attribute(const struct place *at, const char *attribute, dart_type *type,
                             size_t *count)
{
    *type = 0;
    *count = 0;
    return at->error ? at->error
                     : dart_inquire_attribute(at->client, at->series.text, at->step,
                                              at->variable.text, attribute, type, count);
}

void dart_fortran_inquire_attribute(const struct dio_fortran_client *client,
                                    const struct dio_descriptor *series,
                                    const struct dio_descriptor *step,
                                    const struct dio_descriptor *variable,
                                    const struct dio_descriptor *attribute, void *type, void *count,
                                    void *stat)
{
    struct place at = place_of(client, series, step, variable);
    dart_type found_type;
    size_t found_count;
    int error = inquire_attribute(&at, name_of(attribute).text, &found_type, &found_count);
    dio_fortran_set_integer(&client->compiler, type, (int)found_type);
    dio_fortran_set_integer(&client->compiler, count, (int)found_count);
    dio_fortran_report(&client->compiler, error, stat);
}

/* Text may be shorter than its string, and is padded with blanks. */
static int get_attribute(const struct place *at, const char *attribute, const struct array *array,
                         uint8_t *memory)
{
    dart_type type;
    size_t count = count_of(array);
    int error = array->type == DART_TEXT ? inquire_attribute(at, attribute, &type, &count) : 0;
    if (!error && count > array->size_bytes)
        return dio_fail(-ERANGE, "the attribute %s needs a string of length %zu", attribute, count);
    error = error ? error
                  : dart_get_attribute(at->client, at->series.text, at->step, at->variable.text,
                                       attribute, array->type, count, memory);
    if (!error && array->type == DART_TEXT && count < array->size_bytes)
        memset(memory + count, ' ', array->size_bytes - count);
    return error;
}

void dart_fortran_get_attribute(const struct dio_fortran_client *client,
                                const struct dio_descriptor *series,
                                const struct dio_descriptor *step,
                                const struct dio_descriptor *variable,
                                const struct dio_descriptor *attribute,
                                const struct dio_descriptor *values, void *stat)
{
    struct place at = place_of(client, series, step, variable);
    struct array array = {0};
    uint8_t *memory = NULL;
    int error = at.error ? at.error : read_array(values, NULL, &client->compiler.layout, &array);
    error = error ? error : stage(&array, false, &memory);
    error = error ? error : get_attribute(&at, name_of(attribute).text, &array, memory);
    release(&array, !error, memory);
    dio_fortran_report(&client->compiler, error, stat);
}

void dart_fortran_get_summary(const struct dio_fortran_client *client,
                              const struct dio_descriptor *series,
                              const struct dio_descriptor *step,
                              const struct dio_descriptor *variable, dart_summary *summary,
                              void *stat)
{
    struct place at = place_of(client, series, step, variable);
    int error =
        at.error ? at.error
                 : dart_get_summary(at.client, at.series.text, at.step, at.variable.text, summary);
    dio_fortran_report(&client->compiler, explain_order(error), stat);
}

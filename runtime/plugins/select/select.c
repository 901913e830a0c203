/* select: narrows a variable to NumPy's a[START:STOP:STRIDE, ...], and saves that as .npy. The
 * slices are joined by an x, since commas and semicolons end a parameter. */
#include "common/hooks.h"
#include "common/numbers.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct slice {
    int64_t start, stop, stride;
};

struct settings {
    const char *variable, *box;
    int ndim;
    struct slice slices[DART_MAX_DIMS];
};

/* Leaves `*value` alone if no number is there. One that is too large is as good as the largest. */
static const char *parse_bound(const char *text, int64_t *value)
{
    char *end;
    int64_t number = strtoll(text, &end, 10);
    if (end != text)
        *value = number;
    return end + strspn(end, " ");
}

/* Returns where the slice ends, or NULL if it is none. */
static const char *parse_slice(const char *text, struct slice *slice)
{
    *slice = (struct slice){0, INT64_MAX, 1};
    text = parse_bound(text, &slice->start);
    if (*text != ':')
        return NULL;
    text = parse_bound(text + 1, &slice->stop);
    if (*text == ':')
        text = parse_bound(text + 1, &slice->stride);
    return *text == 'x' || !*text ? text : NULL;
}

static int parse_box(struct settings *settings, dart_complaint *complaint)
{
    for (const char *text = settings->box; settings->ndim < DART_MAX_DIMS; text++) {
        struct slice *slice = &settings->slices[settings->ndim++];
        text = parse_slice(text, slice);
        if (!text)
            return complain(complaint, -EINVAL,
                            "box=%s: give START:STOP or START:STOP:STRIDE for each dimension, with "
                            "an x between them, as in box=0:64:2x10:20x:",
                            settings->box);
        if (slice->stride < 1)
            return complain(complaint, -EINVAL, "box=%s: a stride must be 1 or more",
                            settings->box);
        if (!*text)
            return 0;
    }
    return complain(complaint, -EINVAL, "box=%s: an array has at most %d dimensions", settings->box,
                    DART_MAX_DIMS);
}

static int create(const dart_parameter *given, size_t count, void **state,
                  dart_complaint *complaint)
{
    struct settings settings = {0};
    const struct parameter known[] = {
        {"variable", &settings.variable}, {"box", &settings.box}, {NULL}};
    int error = match_parameters(given, count, known, complaint);
    if (!error && !settings.variable)
        return complain(complaint, -EINVAL, "say which array, with variable=NAME");
    if (!error && settings.box)
        error = parse_box(&settings, complaint);
    return error ? error : keep_state(&settings, sizeof settings, state, complaint);
}

/* As in Python, a negative bound counts from the end, and none lies outside. */
static uint64_t place(int64_t bound, uint64_t length)
{
    if (bound >= 0)
        return (uint64_t)bound < length ? (uint64_t)bound : length;
    return -(uint64_t)bound < length ? length + (uint64_t)bound : 0;
}

static int narrow(void *state, const char *variable, const dart_info *info,
                  dart_selection *selection, dart_complaint *complaint)
{
    const struct settings *settings = state;
    if (strcmp(variable, settings->variable) != 0)
        return 0;
    if (settings->ndim > info->ndim)
        return complain(complaint, -EINVAL, "box=%s has %d dimensions, and %s only %d",
                        settings->box, settings->ndim, variable, info->ndim);
    for (int d = 0; d < settings->ndim; d++) {
        const struct slice *slice = &settings->slices[d];
        uint64_t start = place(slice->start, info->shape[d]);
        uint64_t stop = place(slice->stop, info->shape[d]);
        uint64_t count = start < stop ? (stop - start - 1) / (uint64_t)slice->stride + 1 : 0;
        selection->start[d] = count > 0 ? start : 0;
        selection->count[d] = count;
        selection->stride[d] = count > 1 ? (uint64_t)slice->stride : 1;
    }
    return 0;
}

/* Version 1.0 of the format: a Python literal, padded so that the elements are aligned. */
static void write_header(FILE *file, const dart_variable *variable)
{
    static const char magic[8] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0};
    char text[128 + 22 * DART_MAX_DIMS];
    int length =
        sprintf(text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>', type_of(variable)->code);
    for (int d = 0; d < variable->info.ndim; d++)
        length += sprintf(text + length, "%" PRIu64 ", ", variable->info.shape[d]);
    length += sprintf(text + length, ")}");
    int before = sizeof magic + 2, padded = (before + length + 1 + 63) / 64 * 64 - before;
    fwrite(magic, 1, sizeof magic, file);
    fprintf(file, "%c%c%-*s\n", padded % 256, padded / 256, padded - 1, text);
}

struct output {
    FILE *file;
    dart_complaint *complaint;
};

/* NumPy has no bfloat16. Each is the upper half of the float32 that equals it. */
static int write_as_float32(const struct output *output, const uint16_t *halves, size_t count)
{
    uint32_t singles[1024];
    for (size_t done = 0; done < count;) {
        size_t filled = 0;
        while (done < count && filled < sizeof singles / sizeof *singles)
            singles[filled++] = (uint32_t)halves[done++] << 16;
        if (fwrite(singles, sizeof *singles, filled, output->file) != filled)
            return complain_of_output(output->complaint);
    }
    return 0;
}

static int write_piece(void *context, const dart_variable *variable, const dart_piece *piece)
{
    const struct output *output = context;
    size_t count = piece->element_count;
    if (variable->info.type == DART_BFLOAT16)
        return write_as_float32(output, piece->elements, count);
    return fwrite(piece->elements, variable->element_bytes, count, output->file) == count
               ? 0
               : complain_of_output(output->complaint);
}

static int combine(void *state, dart_job *job, dart_complaint *complaint)
{
    struct chosen chosen;
    int error = choose_variables(job, ((struct settings *)state)->variable, &chosen, complaint);
    if (error)
        return error;
    struct output output = {fopen(job->output, "we"), complaint};
    if (!output.file)
        return complain_of_output(complaint);
    write_header(output.file, chosen.first);
    error = job->walk(job, chosen.first, NULL, NULL, write_piece, &output);
    return close_output(output.file, error, complaint);
}

const dart_operator dartio_operator = {
    .version = DART_OPERATOR_VERSION,
    .name = "select",
    .create = create,
    .destroy = free,
    .combine = combine,
    .suffix = "select.npy",
    .select = narrow,
};

/* histogram: equal bins, with the very edges that numpy.histogram has. Like NumPy, it estimates a
 * value's bin by arithmetic and lets the edges decide. */
#include "common/hooks.h"
#include "common/json.h"

#include <errno.h>
#include <stdlib.h>

#define BINS_MAX 1000000

struct range {
    double low, high;
};

struct settings {
    const char *variable;
    uint64_t bins;
    bool has_range;
    struct range range;
};

static int parse_range(const char *text, struct range *range, dart_complaint *complaint)
{
    char *colon, *end = NULL;
    range->low = strtod(text, &colon);
    if (colon != text && *colon == ':')
        range->high = strtod(colon + 1, &end);
    if (!end || end == colon + 1 || *end || !isfinite(range->low) || !isfinite(range->high))
        return complain(complaint, -EINVAL, "range=%s: give two finite numbers, as in range=-1:2.5",
                        text);
    if (range->low > range->high)
        return complain(complaint, -EINVAL, "range=%s: give the lower end first", text);
    return 0;
}

static int create(const dart_parameter *given, size_t count, void **state,
                  dart_complaint *complaint)
{
    struct settings settings = {.bins = 10};
    const char *bins = NULL, *range = NULL;
    const struct parameter known[] = {
        {"bins", &bins}, {"range", &range}, {"variable", &settings.variable}, {NULL}};
    int error = match_parameters(given, count, known, complaint);
    error = error ? error : parse_count("bins", bins, BINS_MAX, &settings.bins, complaint);
    settings.has_range = range != NULL;
    if (range && !error)
        error = parse_range(range, &settings.range, complaint);
    return error ? error : keep_state(&settings, sizeof settings, state, complaint);
}

struct histogram {
    size_t bins;
    double *edges; /* one more than bins, never descending */
    uint64_t *counts;
    uint64_t nan, below, above;
    struct extent finite;
};

/* An operation on floats gives what it gives on doubles, rounded. */
static double rounded(double value, bool is_single)
{
    return is_single ? (float)value : value;
}

/* numpy.linspace. It computes in the precision of the range, which is single only if that was taken
 * from such data, and then rounds to the precision of the data. */
static void lay_edges(struct histogram *histogram, struct range range, bool range_is_single,
                      bool data_is_single)
{
    if (range.low == range.high)
        range = (struct range){rounded(range.low - 0.5, range_is_single),
                               rounded(range.high + 0.5, range_is_single)};
    /* Where the width overflows NumPy gives up, and this works at half the scale. */
    double scale = isinf(rounded(range.high - range.low, range_is_single)) ? 2 : 1;
    double width = rounded(range.high / scale - range.low / scale, range_is_single);
    double step = rounded(width / (double)histogram->bins, range_is_single);
    for (size_t i = 0; i < histogram->bins; i++) {
        double edge = scale * (rounded((double)i * step, range_is_single) + range.low / scale);
        histogram->edges[i] = rounded(fmin(edge, range.high), data_is_single);
    }
    histogram->edges[histogram->bins] = rounded(range.high, data_is_single);
}

/* The last bin whose left edge is not past the value, which is within the range. */
static size_t bin_of(const struct histogram *histogram, double value, double bins_per_unit)
{
    const double *edges = histogram->edges;
    double estimate = (value - edges[0]) * bins_per_unit;
    size_t bin = estimate < (double)histogram->bins ? (size_t)estimate : histogram->bins - 1;
    if (edges[bin] <= value && value < edges[bin + 1])
        return bin;
    bin = 0;
    for (size_t end = histogram->bins; end - bin > 1;) {
        size_t middle = (bin + end) / 2;
        if (edges[middle] <= value)
            bin = middle;
        else
            end = middle;
    }
    return bin;
}

static void count_batch(void *histograms, const struct batch *batch)
{
    struct histogram *histogram = (struct histogram *)histograms + batch->component;
    double low = histogram->edges[0], high = histogram->edges[histogram->bins];
    double bins_per_unit = (double)histogram->bins / (high - low);
    for (size_t i = 0; i < batch->count; i++) {
        double value = to_real(batch->kind, batch->numbers[i]);
        if (isfinite(value) && value >= low && value <= high)
            histogram->counts[bin_of(histogram, value, bins_per_unit)]++;
        else if (isnan(value))
            histogram->nan++;
        else if (value <= low)
            histogram->below++;
        else
            histogram->above++;
    }
}

static void measure_batch(void *histograms, const struct batch *batch)
{
    struct histogram *histogram = (struct histogram *)histograms + batch->component;
    struct extent finite = histogram->finite;
    for (size_t i = 0; i < batch->count; i++) {
        if (is_finite(batch->kind, batch->numbers[i]))
            extent_add(&finite, batch->kind, batch->numbers[i]);
    }
    histogram->finite = finite;
}

static int prepare(struct histogram *histogram, const struct settings *settings,
                   const struct element_type *type, dart_complaint *complaint)
{
    histogram->bins = settings->bins;
    histogram->edges = calloc(histogram->bins + 1, sizeof *histogram->edges);
    histogram->counts = calloc(histogram->bins, sizeof *histogram->counts);
    if (!histogram->edges || !histogram->counts)
        return complain_of_memory(complaint);
    struct range range = settings->has_range ? settings->range : (struct range){0, 1};
    bool is_measured = !extent_is_empty(histogram->finite);
    if (is_measured)
        range = (struct range){to_real(type->kind, extent_min(histogram->finite, type->kind)),
                               to_real(type->kind, extent_max(histogram->finite, type->kind))};
    lay_edges(histogram, range, is_measured && type->is_single, type->is_single);
    return 0;
}

static void write_histograms(struct dio_json *json, const dart_variable *variable,
                             const struct histogram *histograms)
{
    json_begin_variable(json, variable);
    for (int c = 0; c < type_of(variable)->components; c++) {
        const struct histogram *histogram = &histograms[c];
        json_begin_component(json, variable, c);
        dio_json_integer(json, "nan", histogram->nan);
        dio_json_integer(json, "below", histogram->below);
        dio_json_integer(json, "above", histogram->above);
        dio_json_integers(json, "counts", histogram->counts, histogram->bins);
        dio_json_begin_array(json, "edges");
        for (size_t i = 0; i <= histogram->bins; i++)
            dio_json_real(json, NULL, histogram->edges[i]);
        dio_json_end(json);
        json_end_component(json, variable);
    }
    dio_json_end(json);
}

static int bin_variable(struct dio_json *json, const struct settings *settings, dart_job *job,
                        const dart_variable *variable, dart_complaint *complaint)
{
    const struct element_type *type = type_of(variable);
    struct histogram histograms[2] = {0};
    int error = settings->has_range ? 0 : scan_variable(job, variable, measure_batch, histograms);
    for (int c = 0; c < type->components && !error; c++)
        error = prepare(&histograms[c], settings, type, complaint);
    error = error ? error : scan_variable(job, variable, count_batch, histograms);
    if (!error)
        write_histograms(json, variable, histograms);
    for (int c = 0; c < 2; c++) {
        free(histograms[c].edges);
        free(histograms[c].counts);
    }
    return error;
}

static int combine(void *state, dart_job *job, dart_complaint *complaint)
{
    const struct settings *settings = state;
    struct chosen chosen;
    struct dio_json json;
    int error = choose_variables(job, settings->variable, &chosen, complaint);
    error = error ? error : json_begin_step(&json, job, 3, complaint);
    if (error)
        return error;
    while (!error && chosen.first < chosen.end)
        error = bin_variable(&json, settings, job, chosen.first++, complaint);
    return json_end_step(&json, error, complaint);
}

const dart_operator dartio_operator = {
    .version = DART_OPERATOR_VERSION,
    .name = "histogram",
    .create = create,
    .destroy = free,
    .combine = combine,
    .suffix = "histogram.json",
};

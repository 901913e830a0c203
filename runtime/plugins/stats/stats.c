/* stats: each rank's share is summed up as it lands, and the summaries are merged for the step.
 * Merging is exact, so neither the order nor the decomposition shows in the result. */
#include "common/exact.h"
#include "common/hooks.h"
#include "common/json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct summary {
    uint64_t nan, posinf, neginf;
    struct extent finite;
    struct moments moments;
};

/* A partial is a series of these, in the order of the variables. */
struct record {
    char variable[256];
    struct summary components[2];
};

struct settings {
    const char *variable;
};

static int create(const dart_parameter *given, size_t count, void **state,
                  dart_complaint *complaint)
{
    struct settings settings = {0};
    const struct parameter known[] = {{"variable", &settings.variable}, {NULL}};
    int error = match_parameters(given, count, known, complaint);
    return error ? error : keep_state(&settings, sizeof settings, state, complaint);
}

struct survey {
    struct record record;
    struct tally tallies[2];
};

static void survey_batch(void *context, const struct batch *batch)
{
    struct survey *survey = context;
    struct summary *summary = &survey->record.components[batch->component];
    struct extent finite = summary->finite;
    for (size_t i = 0; i < batch->count; i++) {
        union number number = batch->numbers[i];
        if (is_finite(batch->kind, number))
            extent_add(&finite, batch->kind, number);
        else if (isnan(number.as_real))
            summary->nan++;
        else if (number.as_real > 0)
            summary->posinf++;
        else
            summary->neginf++;
    }
    summary->finite = finite;
    tally_add(&survey->tallies[batch->component], batch);
}

static int save_record(dart_job *job, const dart_variable *variable, dart_complaint *complaint)
{
    struct survey *survey = calloc(1, sizeof *survey);
    if (!survey)
        return complain_of_memory(complaint);
    struct record *record = &survey->record;
    snprintf(record->variable, sizeof record->variable, "%s", variable->name);
    int error = scan_variable(job, variable, survey_batch, survey);
    for (int c = 0; c < type_of(variable)->components; c++)
        tally_total(&survey->tallies[c], &record->components[c].moments);
    error = error ? error : job->save(job, record, sizeof *record);
    free(survey);
    return error;
}

static int derive(void *state, dart_job *job, dart_complaint *complaint)
{
    const char *only = ((const struct settings *)state)->variable;
    int error = 0;
    for (size_t i = 0; i < job->variable_count && !error; i++) {
        const dart_variable *variable = &job->variables[i];
        if (variable->part_count > 0 && (!only || strcmp(only, variable->name) == 0))
            error = save_record(job, variable, complaint);
    }
    return error;
}

static void merge(struct summary *summary, const struct summary *other)
{
    summary->nan += other->nan;
    summary->posinf += other->posinf;
    summary->neginf += other->neginf;
    extent_merge(&summary->finite, other->finite);
    moments_merge(&summary->moments, &other->moments);
}

/* `totals` has a record for each of the chosen variables. */
static int merge_partial(dart_job *job, uint32_t rank, struct chosen chosen, struct record *totals)
{
    const void *partial;
    size_t size;
    int error = job->load(job, rank, &partial, &size);
    const struct record *record = partial;
    for (; !error && size >= sizeof *record && chosen.first < chosen.end;
         chosen.first++, totals++) {
        if (strcmp(chosen.first->name, record->variable) != 0)
            continue;
        merge(&totals->components[0], &record->components[0]);
        merge(&totals->components[1], &record->components[1]);
        record++;
        size -= sizeof *record;
    }
    return error;
}

static void write_finite(struct dio_json *json, const struct summary *summary, enum kind kind)
{
    json_extent(json, summary->finite, kind);
    if (kind == REAL)
        dio_json_real(json, "sum", moments_sum(&summary->moments));
    else
        dio_json_integer(json, "sum", moments_integer_sum(&summary->moments));
    dio_json_real(json, "mean", moments_mean(&summary->moments));
    dio_json_real(json, "variance", moments_variance(&summary->moments));
}

static void write_infinite(struct dio_json *json, const struct summary *summary)
{
    struct extent extent = summary->finite;
    if (summary->posinf)
        extent_add(&extent, REAL, (union number){.as_real = INFINITY});
    if (summary->neginf)
        extent_add(&extent, REAL, (union number){.as_real = -INFINITY});
    double sum = !summary->neginf ? INFINITY : !summary->posinf ? -INFINITY : NAN;
    json_extent(json, extent, REAL);
    dio_json_real(json, "sum", sum);
    dio_json_real(json, "mean", sum);
    dio_json_real(json, "variance", NAN);
}

static void write_summary(struct dio_json *json, const struct summary *summary, enum kind kind)
{
    dio_json_integer(json, "nan", summary->nan);
    dio_json_integer(json, "posinf", summary->posinf);
    dio_json_integer(json, "neginf", summary->neginf);
    if (summary->posinf || summary->neginf)
        write_infinite(json, summary);
    else
        write_finite(json, summary, kind);
    dio_json_begin_object(json, "finite");
    dio_json_integer(json, "count", summary->moments.count);
    write_finite(json, summary, kind);
    dio_json_end(json);
}

static int write_variable(struct dio_json *json, const dart_variable *variable,
                          const struct record *total, dart_complaint *complaint)
{
    const struct summary *first = &total->components[0];
    uint64_t count = first->nan + first->posinf + first->neginf + first->moments.count;
    if (count != written_elements(variable))
        return complain(complaint, -EBADMSG, "the ranks' summaries of %s do not add up to it",
                        variable->name);
    json_begin_variable(json, variable);
    dio_json_integer(json, "count", count);
    for (int c = 0; c < type_of(variable)->components; c++) {
        json_begin_component(json, variable, c);
        write_summary(json, &total->components[c], type_of(variable)->kind);
        json_end_component(json, variable);
    }
    dio_json_end(json);
    return 0;
}

static int write_totals(dart_job *job, struct chosen chosen, const struct record *totals,
                        dart_complaint *complaint)
{
    struct dio_json json;
    int error = json_begin_step(&json, job, 5, complaint);
    if (error)
        return error;
    while (!error && chosen.first < chosen.end)
        error = write_variable(&json, chosen.first++, totals++, complaint);
    return json_end_step(&json, error, complaint);
}

static int combine(void *state, dart_job *job, dart_complaint *complaint)
{
    struct record *totals = calloc(job->variable_count + 1, sizeof *totals);
    if (!totals)
        return complain_of_memory(complaint);
    struct chosen chosen;
    int error = choose_variables(job, ((struct settings *)state)->variable, &chosen, complaint);
    for (uint32_t rank = 0; rank < job->writers && !error; rank++)
        error = merge_partial(job, rank, chosen, totals);
    error = error ? error : write_totals(job, chosen, totals, complaint);
    free(totals);
    return error;
}

const dart_operator dartio_operator = {
    .version = DART_OPERATOR_VERSION,
    .name = "stats",
    .create = create,
    .destroy = free,
    .derive = derive,
    .combine = combine,
    .suffix = "stats.json",
};

#include "store/locate.h"

#include "arrays/atlas.h"
#include "base/checksum.h"
#include "base/error.h"
#include "store/survey.h"

#include <errno.h>
#include <stdio.h>

static struct dio_atlas *make_atlas(const struct dio_survey *survey)
{
    uint32_t writers = survey->step.first.writer.writers;
    struct dio_outlined_part *parts = dio_must_allocate(writers * sizeof *parts);
    for (uint32_t rank = 0; rank < writers; rank++) {
        const struct dio_seal *seal = survey->parts.items[rank].seal;
        parts[rank] =
            (struct dio_outlined_part){dio_seal_version(seal), seal->provenance.size_bytes,
                                       seal->has_outline, seal->outline_bytes, seal->outline};
    }
    return dio_atlas_create(parts, writers);
}

static struct dio_atlas *atlas_of(struct dio_survey *survey)
{
    struct dio_atlas *atlas = survey->atlas;
    if (atlas)
        return atlas;
    struct dio_atlas *made = make_atlas(survey);
    if (atomic_compare_exchange_strong(&survey->atlas, &atlas, made))
        return made;
    dio_atlas_destroy(made);
    return atlas;
}

static int check_complete(const char *series, const struct dio_step *step)
{
    if (dio_step_is_in_doubt(step))
        return dio_step_fail_in_doubt(series, step);
    return dio_step_is_complete(step) ? 0 : dio_fail(-ENOENT, "its step is not complete");
}

int dio_locate(struct dio_catalog *catalog, const char *name, const struct dio_fetch *fetch,
               void *payload, struct dio_fetched *answer)
{
    struct dio_step_name parsed;
    struct dio_query query;
    if (!dio_parse_part_name(name, &parsed) || fetch->length != DIO_LOCATIONS_BYTES ||
        !dio_query_decode(fetch->query, &query))
        return dio_fail(-EINVAL, "not a valid query of a step");
    char series[DIO_NAME_MAX_BYTES + 1];
    snprintf(series, sizeof series, "%.*s", (int)parsed.series_length, name);
    struct dio_survey *survey;
    int error = dio_survey_take(catalog, series, parsed.step, DIO_SURVEY_PARTS, &survey);
    error = error ? error : check_complete(series, &survey->step);
    if (!error) {
        struct dio_locations page;
        dio_atlas_locate(atlas_of(survey), &query, &page);
        dio_locations_encode(&page, payload);
        answer->length = DIO_LOCATIONS_BYTES;
        answer->checksum = dio_checksum(payload, DIO_LOCATIONS_BYTES);
    }
    dio_survey_release(&survey);
    return error;
}

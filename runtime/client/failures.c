#include "client/failures.h"

#include "base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool make_room(struct dio_failures *failures)
{
    if (failures->count < failures->capacity)
        return true;
    size_t capacity = 2 * failures->capacity + 16;
    struct dio_failed_stream *grown = realloc(failures->streams, capacity * sizeof *grown);
    if (!grown)
        return false;
    failures->streams = grown;
    failures->capacity = capacity;
    return true;
}

void dio_failures_add(struct dio_failures *failures, uint64_t ticket, int error, const char *text)
{
    if (!failures->first_error) {
        failures->first_error = error;
        failures->first_text = strdup(text);
    }
    if (!make_room(failures)) {
        failures->forgotten++;
        return;
    }
    char **latest = &failures->latest_texts[failures->count % DIO_COUNT(failures->latest_texts)];
    free(*latest);
    *latest = strdup(text);
    failures->streams[failures->count++] = (struct dio_failed_stream){ticket, error};
}

int dio_failures_look_up(const struct dio_failures *failures, uint64_t ticket)
{
    const size_t texts = DIO_COUNT(failures->latest_texts);
    for (size_t i = failures->count; i-- > 0;) {
        if (failures->streams[i].ticket != ticket)
            continue;
        int error = failures->streams[i].error;
        const char *text = failures->count - i <= texts ? failures->latest_texts[i % texts] : NULL;
        return text ? dio_fail(error, "%s", text)
                    : dio_fail(error, "the stream failed: %s", dio_strerror(error));
    }
    return failures->forgotten ? dio_fail(-ENOMEM, "out of memory; the stream may have failed") : 0;
}

int dio_failures_sum_up(const struct dio_failures *failures)
{
    if (!failures->first_error)
        return 0;
    const char *text = failures->first_text ? failures->first_text : "out of memory";
    size_t count = failures->count + failures->forgotten;
    if (count == 1)
        return dio_fail(failures->first_error, "%s", text);
    return dio_fail(failures->first_error, "%zu streams failed; the first was %s", count, text);
}

void dio_failures_free(struct dio_failures *failures)
{
    for (size_t i = 0; i < DIO_COUNT(failures->latest_texts); i++)
        free(failures->latest_texts[i]);
    free(failures->first_text);
    free(failures->streams);
}

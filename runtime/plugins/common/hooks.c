#include "common/hooks.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

int complain(dart_complaint *complaint, int error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(complaint->text, sizeof complaint->text, format, arguments);
    va_end(arguments);
    return error;
}

int complain_of_memory(dart_complaint *complaint)
{
    return complain(complaint, -ENOMEM, "out of memory");
}

int complain_of_output(dart_complaint *complaint)
{
    int number = errno ? errno : EIO;
    return complain(complaint, -number, "cannot write its output: %s", strerror(number));
}

int close_output(FILE *file, int error, dart_complaint *complaint)
{
    bool has_failed = ferror(file);
    has_failed |= fclose(file) != 0;
    return error || !has_failed ? error : complain_of_output(complaint);
}

static int refuse_unknown(const char *key, const struct parameter *known, dart_complaint *complaint)
{
    char keys[128] = "";
    for (size_t used = 0; known->key; known++)
        used += (size_t)snprintf(keys + used, sizeof keys - used, "%s%s",
                                 used ? known[1].key ? ", " : " and " : "", known->key);
    return complain(complaint, -EINVAL, "it has no parameter '%s', only %s", key, keys);
}

int match_parameters(const dart_parameter *given, size_t count, const struct parameter *known,
                     dart_complaint *complaint)
{
    for (size_t i = 0; i < count; i++) {
        const struct parameter *match = known;
        while (match->key && strcmp(match->key, given[i].key) != 0)
            match++;
        if (!match->key)
            return refuse_unknown(given[i].key, known, complaint);
        if (*match->value)
            return complain(complaint, -EINVAL, "%s is given twice", match->key);
        if (!given[i].value[0])
            return complain(complaint, -EINVAL, "%s= needs a value", match->key);
        *match->value = given[i].value;
    }
    return 0;
}

int parse_count(const char *key, const char *text, uint64_t most, uint64_t *value,
                dart_complaint *complaint)
{
    if (!text)
        return 0;
    char *end;
    long long number = strtoll(text, &end, 10);
    if (*end || number < 1 || (uint64_t)number > most)
        return complain(complaint, -EINVAL, "%s=%s: give a whole number from 1 to %" PRIu64, key,
                        text, most);
    *value = (uint64_t)number;
    return 0;
}

int keep_state(const void *settings, size_t size, void **state, dart_complaint *complaint)
{
    *state = malloc(size);
    if (!*state)
        return complain_of_memory(complaint);
    memcpy(*state, settings, size);
    return 0;
}

int choose_variables(const dart_job *job, const char *name, struct chosen *chosen,
                     dart_complaint *complaint)
{
    *chosen = (struct chosen){job->variables, job->variables};
    for (size_t i = 0; i < job->variable_count; i++) {
        chosen->end++;
        if (name && strcmp(job->variables[i].name, name) == 0) {
            chosen->first = &job->variables[i];
            return 0;
        }
    }
    return name ? complain(complaint, -ENOENT, "the step has no variable '%s'", name) : 0;
}

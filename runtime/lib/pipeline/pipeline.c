#include "pipeline/pipeline.h"

#include "base/daemon.h"
#include "base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static int append(struct dio_chain_text *chain, const char *separator, const char *word)
{
    size_t used = strlen(chain->text);
    separator = used > 0 ? separator : "";
    if (used + strlen(separator) + strlen(word) >= sizeof chain->text)
        return dio_fail(-E2BIG, "the operators take more than %d bytes to write",
                        DIO_CHAIN_MAX_BYTES);
    stpcpy(stpcpy(chain->text + used, separator), word);
    return 0;
}

int dio_chain_text_add(void *chain_text, const char *operator_text)
{
    return append(chain_text, ";", operator_text);
}

static int spell(struct dio_chain_text *chain, const struct dio_operator *which, const char *name)
{
    int error = append(chain, ";", name);
    for (size_t i = 0; i < which->parameter_count && !error; i++) {
        error = append(chain, i == 0 ? ":" : ",", which->parameters[i].key);
        error = error ? error : append(chain, "=", which->parameters[i].value);
    }
    return error;
}

static int check_place(const struct dio_operator *which, struct dio_placement placement)
{
    const dart_operator *hooks = which->hooks;
    bool derives = hooks->derive || hooks->combine;
    if (!hooks->name[0] || strpbrk(hooks->name, "/:; "))
        return dio_fail(-ELIBBAD, "the operator %s calls itself '%s', which is no name",
                        which->name, hooks->name);
    if (derives && !placement.has_files)
        return dio_fail(-EINVAL, "the operator %s works on stored files, and --discard keeps none",
                        which->name);
    if (derives || (hooks->encode && placement.sends))
        return 0;
    if (hooks->encode)
        return dio_fail(-EINVAL,
                        "the operator %s encodes the uplink: give it to the servers, and the "
                        "receiver decodes by itself",
                        which->name);
    return dio_fail(-EINVAL, "the operator %s has nothing to do in a daemon%s", which->name,
                    hooks->annotate ? ": it runs on the client, so give it to the application"
                                    : "");
}

static int enlist(struct dio_pipeline *pipeline, size_t index, struct dio_placement placement)
{
    const struct dio_operator *which = &pipeline->chain->operators[index];
    if (which->hooks->encode && placement.sends) {
        pipeline->encoders |= dio_operator_bit(index);
        pipeline->codecs.at[index] = which;
    }
    if (which->hooks->derive || which->hooks->combine)
        pipeline->derivers |= dio_operator_bit(index);
    int error = check_place(which, placement);
    error = error ? error : spell(&pipeline->written, which, which->name);
    return error ? error : spell(&pipeline->named, which, which->hooks->name);
}

int dio_pipeline_load(const char *text, struct dio_placement placement,
                      struct dio_pipeline **loaded)
{
    struct dio_pipeline *pipeline = dio_pipeline_hold(dio_must_allocate(sizeof *pipeline));
    int error = dio_chain_load(text, (struct dio_chain_rules){.names_only = placement.names_only},
                               &pipeline->chain);
    for (size_t i = 0; !error && i < pipeline->chain->count; i++)
        error = enlist(pipeline, i, placement);
    if (error)
        dio_pipeline_release(pipeline);
    *loaded = error ? NULL : pipeline;
    return error;
}

struct dio_pipeline *dio_pipeline_hold(struct dio_pipeline *pipeline)
{
    if (pipeline)
        pipeline->holders++;
    return pipeline;
}

void dio_pipeline_release(struct dio_pipeline *pipeline)
{
    if (!pipeline || --pipeline->holders > 0)
        return;
    dio_chain_free(pipeline->chain);
    free(pipeline);
}

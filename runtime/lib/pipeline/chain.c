#include "pipeline/chain.h"

#include "base/error.h"
#include "base/options.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_TIME_LIMIT_NS (600 * DIO_SECOND_NS)
#define SUFFIX_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

int dio_operator_result(const struct dio_operator *which, int result, dart_complaint *complaint)
{
    if (result == 0)
        return 0;
    int error = result < 0 && result > -4000 ? result : -EIO;
    complaint->text[sizeof complaint->text - 1] = '\0';
    return dio_fail(error, "the operator %s: %s", which->name,
                    complaint->text[0] ? complaint->text : dio_strerror(error));
}

static int read_parameters(struct dio_operator *loading, char *text)
{
    for (char *pair; (pair = strsep(&text, ","));) {
        const char *key = dio_trim(strsep(&pair, "="));
        if (!key[0] && !pair)
            continue;
        if (!key[0] || !pair)
            return dio_fail(-EINVAL,
                            "the operator %s: write each parameter as KEY=VALUE, unlike '%s'. A "
                            "comma ends a value",
                            loading->name, key);
        if (loading->parameter_count == DIO_PARAMETERS_MAX)
            return dio_fail(-E2BIG, "the operator %s has more than %d parameters", loading->name,
                            DIO_PARAMETERS_MAX);
        loading->parameters[loading->parameter_count++] = (dart_parameter){key, dio_trim(pair)};
    }
    return 0;
}

/* For a name that a daemon cannot load. A client, which has one built in, gives its own. */
static const char *advice_for(const char *name)
{
    if (strchr(name, '/'))
        return "";
    if (strcmp(name, "summary") == 0)
        return ". It is built into the client: put it in the client's option `operators`";
    if (strcmp(name, "hdf5") == 0 || strcmp(name, "zstd") == 0)
        return ". hdf5 and zstd are built only where CMake finds their libraries";
    if (strpbrk(name, ", ="))
        return ". Write NAME:KEY=VALUE,... with a ';' between operators";
    if (strstr(name, ".so"))
        return ". A path needs a slash, as in ./FILE.so";
    return ". The shipped ones are shuffle, zstd, stats, histogram, select, index and hdf5; others "
           "are looked for on LD_LIBRARY_PATH";
}

static int find_hooks(struct dio_operator *loading, struct dio_chain_rules rules)
{
    const char *name = loading->name;
    if (rules.built_in && strcmp(name, rules.built_in->name) == 0) {
        loading->hooks = rules.built_in;
        return 0;
    }
    bool is_path = strchr(name, '/') != NULL;
    if (is_path && rules.names_only)
        return dio_fail(-EPERM, "the operator %s is a path, and only a name will do here", name);
    char file[DIO_CHAIN_MAX_BYTES + 16];
    snprintf(file, sizeof file, "libdartio-%s.so", name);
    void *library = dlopen(is_path ? name : file, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return dio_fail(-ENOENT, "cannot load the operator '%s': %s%s", name, dlerror(),
                        rules.built_in ? "" : advice_for(name));
    loading->hooks = dlsym(library, "dartio_operator");
    if (!loading->hooks || !loading->hooks->name)
        return dio_fail(-ELIBBAD, "%s is no operator: it lacks a dartio_operator with a name",
                        name);
    if (loading->hooks->version < 1 || loading->hooks->version > DART_OPERATOR_VERSION)
        return dio_fail(-ELIBBAD,
                        "the operator %s is of version %u, and this release takes up to %d", name,
                        loading->hooks->version, DART_OPERATOR_VERSION);
    if (!loading->hooks->encode != !loading->hooks->decode)
        return dio_fail(-ELIBBAD, "the operator %s has only one of encode and decode", name);
    return 0;
}

/* Moves the operator's own parameters to the front. */
static int take_host_parameters(struct dio_operator *loading, const char **label)
{
    const struct dio_option time_limit = {.number = &loading->time_limit_ns,
                                          .quantity = DIO_QUANTITY_NANOSECONDS,
                                          .least = DIO_MILLISECOND_NS,
                                          .most = DIO_SECOND_NS * 86400 * 365};
    loading->time_limit_ns = DEFAULT_TIME_LIMIT_NS;
    size_t kept = 0;
    for (size_t i = 0; i < loading->parameter_count; i++) {
        dart_parameter parameter = loading->parameters[i];
        if (strcmp(parameter.key, "as") == 0) {
            *label = parameter.value;
        } else if (strcmp(parameter.key, "time_limit") != 0) {
            loading->parameters[i] = loading->parameters[kept];
            loading->parameters[kept++] = parameter;
        } else if (dio_option_set(&time_limit, parameter.key, parameter.value) != 0) {
            return dio_fail(-EINVAL, "the operator %s: %s", loading->name, dio_error_text());
        }
    }
    loading->own_parameter_count = kept;
    return 0;
}

static int name_output(const struct dio_chain *chain, struct dio_operator *loading)
{
    const dart_operator *hooks = loading->hooks;
    loading->own_parameter_count = loading->parameter_count;
    if (!hooks->derive && !hooks->combine)
        return 0;
    const char *label = "";
    int error = take_host_parameters(loading, &label);
    if (error)
        return error;
    char *suffix = loading->suffix;
    int length = snprintf(suffix, sizeof loading->suffix, "%s%s%s", label, label[0] ? "." : "",
                          hooks->suffix ? hooks->suffix : hooks->name);
    if (length == 0 || suffix[0] == '.' || strspn(suffix, SUFFIX_CHARACTERS) != (size_t)length)
        return dio_fail(-EINVAL,
                        "the operator %s: '%s' cannot end a file's name. Use up to %d letters, "
                        "digits, '_', '-' and inner dots",
                        loading->name, suffix, DIO_SUFFIX_MAX_BYTES);
    for (const struct dio_operator *earlier = chain->operators; earlier < loading; earlier++) {
        if (strcmp(earlier->suffix, suffix) == 0)
            return dio_fail(-EINVAL,
                            "the operators %s and %s would both write STEP.%s; tell them apart "
                            "with as=LABEL",
                            earlier->name, loading->name, suffix);
    }
    return 0;
}

static int create(struct dio_operator *loading)
{
    if (!loading->hooks->create)
        return loading->own_parameter_count == 0
                   ? 0
                   : dio_fail(-EINVAL, "the operator %s takes no parameters", loading->name);
    dart_complaint complaint = {""};
    int result = loading->hooks->create(loading->parameters, loading->own_parameter_count,
                                        &loading->state, &complaint);
    return dio_operator_result(loading, result, &complaint);
}

static int add_operator(struct dio_chain *chain, char *text, struct dio_chain_rules rules)
{
    const char *name = dio_trim(strsep(&text, ":"));
    if (!name[0] && !text)
        return 0;
    if (chain->count == DIO_CHAIN_OPERATORS_MAX)
        return dio_fail(-E2BIG, "there may be at most %d operators", DIO_CHAIN_OPERATORS_MAX);
    struct dio_operator *loading = &chain->operators[chain->count];
    loading->name = name;
    int error = read_parameters(loading, text);
    error = error ? error : find_hooks(loading, rules);
    error = error ? error : name_output(chain, loading);
    error = error ? error : create(loading);
    chain->count += !error;
    return error;
}

int dio_chain_load(const char *text, struct dio_chain_rules rules, struct dio_chain **loaded)
{
    *loaded = NULL;
    if (strlen(text) > DIO_CHAIN_MAX_BYTES)
        return dio_fail(-E2BIG, "the operators take more than %d bytes to write",
                        DIO_CHAIN_MAX_BYTES);
    struct dio_chain *chain = calloc(1, sizeof *chain);
    if (!chain)
        return dio_fail(-ENOMEM, "out of memory");
    char *rest = memcpy(chain->words, text, strlen(text) + 1);
    int error = 0;
    while (rest && !error)
        error = add_operator(chain, strsep(&rest, ";"), rules);
    if (error)
        dio_chain_free(chain);
    else
        *loaded = chain;
    return error;
}

void dio_chain_free(struct dio_chain *chain)
{
    for (size_t i = 0; chain && i < chain->count; i++) {
        if (chain->operators[i].hooks->destroy)
            chain->operators[i].hooks->destroy(chain->operators[i].state);
    }
    free(chain);
}

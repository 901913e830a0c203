#include "client/settings.h"

#include "base/checksum.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/launcher.h"
#include "base/options.h"
#include "base/system.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNSET UINT64_MAX

/* A lone rank has nobody to agree with, so it can name its run itself. */
static void name_run(struct dio_settings *settings, const char *given)
{
    struct dio_launch_name launch = dio_launcher_run(settings->core.ranks);
    const char *text = given[0] ? given : launch.text;
    bool is_named = given[0] || launch.is_unique, is_alone = settings->core.ranks == 1;
    settings->core.run = text[0] ? dio_checksum(text, strlen(text)) : 0;
    if (is_alone && !is_named)
        settings->core.run = dio_random_u64();
    settings->knows_run = is_named || is_alone;
}

static int read_environment(const struct dio_option *options)
{
    int error = 0;
    for (; options->name && !error; options++) {
        char variable[32];
        snprintf(variable, sizeof variable, "DARTIO_%s", options->name);
        for (char *letter = variable; *letter; letter++)
            *letter = (char)toupper((unsigned char)*letter);
        const char *value = dio_getenv(variable);
        if (value && value[0])
            error = dio_option_set(options, variable, value);
    }
    return error;
}

static int read_string(const struct dio_option *options, char *text)
{
    int error = 0;
    for (char *pair; !error && (pair = strsep(&text, ","));) {
        const char *name = dio_trim(strsep(&pair, "="));
        if (!name[0] && !pair)
            continue;
        const struct dio_option *option = dio_option_find(options, name);
        error = option ? dio_option_set(option, name, pair ? dio_trim(pair) : "") : -EINVAL;
    }
    return error;
}

static int make_absolute(const char *path, char **absolute)
{
    char *here = path[0] == '/' ? NULL : getcwd(NULL, 0);
    int length = asprintf(absolute, "%s%s%s", here ? here : "", here ? "/" : "", path);
    free(here);
    if (length < 0)
        *absolute = NULL;
    return length < 0 ? dio_fail(-ENOMEM, "out of memory") : 0;
}

static int resolve_paths(const char *contact, const char *trace, struct dio_settings *settings)
{
    char expanded[PATH_MAX];
    int error = dio_launcher_expand_path(trace, settings->trace_directory);
    error = error ? error : dio_launcher_expand_path(contact, expanded);
    return error ? error : make_absolute(expanded, &settings->contact_path);
}

static int parse(char *text, struct dio_settings *settings)
{
    const char *contact = "dartio.contact", *run = "", *interface = "", *domain = "";
    const char *trace = "", *operators = "", *follow_while = "";
    uint64_t rank = UNSET, ranks = UNSET, ack_mode = DIO_ACK_DURABLE, is_private = false;
    struct dio_client_config *core = &settings->core;
    *core =
        (struct dio_client_config){.buffer_bytes = 256 * DIO_MIB, .timeout_ns = 60 * DIO_SECOND_NS};
    const struct dio_option options[] = {
        {"contact", .text = &contact},
        {"rank", .number = &rank, DIO_QUANTITY_COUNT, 0, UINT32_MAX - 1},
        {"ranks", .number = &ranks, DIO_QUANTITY_COUNT, 1, UINT32_MAX},
        {"run", .text = &run},
        {"buffer", .number = &core->buffer_bytes, DIO_QUANTITY_BYTES, 4 * DIO_KIB,
         DIO_FILE_MAX_BYTES},
        {"ack", .number = &ack_mode, .choices = (const char *[]){"durable", "staged", NULL}},
        {"timeout", .number = &core->timeout_ns, DIO_QUANTITY_NANOSECONDS, DIO_TIMEOUT_MIN_NS,
         DIO_TIMEOUT_MAX_NS},
        {"readers", .number = &is_private, .choices = (const char *[]){"umask", "owner", NULL}},
        {"interface", .text = &interface},
        {"domain", .text = &domain},
        {"trace", .text = &trace},
        {"operators", .text = &operators},
        {"follow_while", .text = &follow_while},
        {NULL},
    };
    int error = read_environment(options);
    error = error ? error : read_string(options, text);
    if (error)
        return error;
    if (rank != UNSET && rank >= ranks)
        return dio_fail(-EINVAL, "rank must be less than ranks");
    snprintf(settings->interface, sizeof settings->interface, "%s", interface);
    snprintf(settings->domain, sizeof settings->domain, "%s", domain);
    snprintf(settings->operators, sizeof settings->operators, "%s", operators);
    core->id = dio_random_u64();
    core->first_serial = dio_random_u64();
    core->ack_mode = (enum dio_ack_mode)ack_mode;
    core->metadata = (struct dio_metadata){.has_mode = is_private, .mode = S_IRUSR | S_IWUSR};
    core->rank = (uint32_t)(rank != UNSET ? rank : dio_launcher_rank());
    core->ranks = (uint32_t)(ranks != UNSET ? ranks : dio_launcher_ranks());
    settings->knows_ranks =
        core->rank < core->ranks && (ranks != UNSET || !dio_launcher_omits_ranks());
    name_run(settings, run);
    if (follow_while[0] && (error = make_absolute(follow_while, &settings->follow_while_path)))
        return error;
    return resolve_paths(contact, trace, settings);
}

int dio_settings_parse(const char *options, struct dio_settings *settings)
{
    char *text = strdup(options ? options : "");
    int error = text ? parse(text, settings) : dio_fail(-ENOMEM, "out of memory");
    free(text);
    return error;
}

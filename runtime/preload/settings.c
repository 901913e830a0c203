#include "preload/settings.h"

#include "base/checksum.h"
#include "base/error.h"
#include "base/launcher.h"
#include "base/options.h"
#include "core/limits.h"
#include "net/cache_link.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct settings settings;

static int read_variables(const char **contact, const char **trace)
{
    const struct dio_option variables[] = {
        {"DARTIO_INTERCEPT", .text = &settings.globs},
        {"DARTIO_DIR", .text = &settings.directory},
        {"DARTIO_CONTACT", .text = contact},
        {"DARTIO_TRACE", .text = trace},
        {"DARTIO_BUFFER", .number = &settings.buffer_bytes, DIO_QUANTITY_BYTES, 4 * DIO_KIB,
         DIO_FILE_MAX_BYTES},
        {"DARTIO_TIMEOUT", .number = &settings.timeout_ns, DIO_QUANTITY_NANOSECONDS,
         DIO_TIMEOUT_MIN_NS, DIO_TIMEOUT_MAX_NS},
        {"DARTIO_FSYNC", .number = &settings.defers_fsync,
         .choices = (const char *[]){"wait", "order", NULL}},
        {"DARTIO_STRICT", .number = &settings.is_strict,
         .choices = (const char *[]){"0", "1", NULL}},
    };
    int error = 0;
    for (size_t i = 0; i < DIO_COUNT(variables) && !error; i++) {
        const char *value = getenv(variables[i].name);
        if (value && value[0])
            error = dio_option_set(&variables[i], variables[i].name, value);
    }
    return error;
}

static void read_launch(void)
{
    settings.rank = dio_launcher_rank();
    settings.ranks = dio_launcher_ranks();
    struct dio_launch_name launch = dio_launcher_run(settings.ranks);
    const char *given = getenv("DARTIO_RUN"), *run = given && given[0] ? given : launch.text;
    settings.run = run[0] ? dio_checksum(run, strlen(run)) : 0;
}

int settings_read(void)
{
    const char *contact = "dartio.contact", *trace = "";
    char contact_path[PATH_MAX];
    settings = (struct settings){.buffer_bytes = 256 * DIO_MIB, .timeout_ns = 60 * DIO_SECOND_NS};
    int error = read_variables(&contact, &trace);
    if (!settings.globs)
        return 0;
    read_launch();
    if (!error && (!settings.directory || settings.directory[0] != '/'))
        error = dio_fail(-EINVAL, "DARTIO_DIR must be the absolute path of a directory");
    error = error ? error : dio_launcher_expand_path(trace, settings.trace_directory);
    error = error ? error : dio_launcher_expand_path(contact, contact_path);
    if (!error)
        snprintf(settings.page_path, sizeof settings.page_path, "%s" DIO_CACHE_PAGE_SUFFIX,
                 contact_path);
    return error;
}

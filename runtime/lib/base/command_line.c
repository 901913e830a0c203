/* The programs' side of options.h. It exits, so the client library must not contain it. */
#include "base/error.h"
#include "base/options.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void dio_exit_usage(const char *format, ...)
{
    char text[DIO_ERROR_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    dio_log("%s", text);
    exit(2);
}

static void answer_if_question(const char *argument, const char *usage,
                               const struct dio_option *options)
{
    if (strcmp(argument, "--version") == 0) {
        printf("%s %s\n", program_invocation_short_name, DARTIO_VERSION);
        exit(0);
    }
    if (strcmp(argument, "--help") != 0 && strcmp(argument, "-h") != 0)
        return;
    printf("%s\n\n", usage);
    for (; options->name; options++) {
        int width = printf("  --%s %s", options->name, options->flag ? "" : options->placeholder);
        printf("%*s%s\n", width < 32 ? 32 - width : 1, "", options->help);
    }
    exit(0);
}

/* Returns how many arguments the option took. */
static int parse_option(char **arguments, const struct dio_option *options)
{
    if (strncmp(arguments[0], "--", 2) != 0)
        dio_exit_usage("unexpected argument '%s'; see --help", arguments[0]);
    const char *equals = strchr(arguments[0], '=');
    char label[64];
    snprintf(label, sizeof label, "%.*s", (int)strcspn(arguments[0], "="), arguments[0]);
    const struct dio_option *option = dio_option_find(options, label + 2);
    if (!option)
        dio_exit_usage("%s", dio_error_text());
    if (option->flag) {
        if (equals)
            dio_exit_usage("%s takes no value", label);
        *option->flag = true;
        return 1;
    }
    const char *value = equals ? equals + 1 : arguments[1];
    if (!value || (!equals && strncmp(value, "--", 2) == 0))
        value = "";
    if (dio_option_set(option, label, value) != 0)
        dio_exit_usage("%s", dio_error_text());
    return equals ? 1 : 2;
}

void dio_parse_command_line(int argc, char **argv, const char *usage,
                            const struct dio_option *options)
{
    for (int i = 1; i < argc; i += parse_option(argv + i, options))
        answer_if_question(argv[i], usage, options);
}

/* Options described by a table, whether they come from a command line, a string or the
 * environment. Failures leave a message that names the option (see error.h). */
#pragma once

#include "base/units.h"

/* Exactly one of `flag`, `text`, `number` and `each` is set. */
struct dio_option {
    const char *name;
    const char *placeholder, *help; /* for --help */

    bool *flag;
    const char **text; /* borrowed from the input */

    uint64_t *number; /* a quantity within [least, most], or the index of one of `choices` */
    enum dio_quantity quantity;
    uint64_t least, most;
    const char *const *choices; /* ends with NULL */

    int (*each)(void *context, const char *value); /* may be given many times */
    void *context;
};

/* `options` ends with a nameless entry. Returns NULL, with a message, for an unknown name. */
const struct dio_option *dio_option_find(const struct dio_option *options, const char *name);

/* `label` is how the user wrote the option's name. */
int dio_option_set(const struct dio_option *option, const char *label, const char *value);

/* Cuts the white space off both ends, in place. */
char *dio_trim(char *text);

/* Takes "--name value" and "--name=value". Exits with 0 after --help or --version, and with 2
 * after one line about bad arguments. */
void dio_parse_command_line(int argc, char **argv, const char *usage,
                            const struct dio_option *options);

/* Logs a line about bad arguments and exits with 2. */
_Noreturn void dio_exit_usage(const char *format, ...) __attribute__((format(printf, 1, 2)));

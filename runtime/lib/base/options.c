#include "base/options.h"

#include "base/error.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
    LIST_BYTES = 512
};

static int fold(char letter)
{
    return letter == '_' ? '-' : tolower((unsigned char)letter);
}

/* "Round_Robin" is "round-robin". */
static bool same_word(const char *a, const char *b)
{
    for (; *a && fold(*a) == fold(*b); a++)
        b++;
    return *a == *b;
}

static void append_word(char list[LIST_BYTES], const char *word)
{
    size_t used = strlen(list);
    snprintf(list + used, LIST_BYTES - used, "%s%s", used ? ", " : "", word);
}

const struct dio_option *dio_option_find(const struct dio_option *options, const char *name)
{
    char known[LIST_BYTES] = "";
    for (; options->name; options++) {
        if (same_word(options->name, name))
            return options;
        append_word(known, options->name);
    }
    dio_fail(-EINVAL, "unknown option '%s'; the options are %s", name, known);
    return NULL;
}

static int set_choice(const struct dio_option *option, const char *label, const char *value)
{
    char known[LIST_BYTES] = "";
    for (uint64_t i = 0; option->choices[i]; i++) {
        if (same_word(option->choices[i], value)) {
            *option->number = i;
            return 0;
        }
        append_word(known, option->choices[i]);
    }
    return dio_fail(-EINVAL, "%s: '%s' is not one of %s", label, value, known);
}

static int set_quantity(const struct dio_option *option, const char *label, const char *value)
{
    uint64_t number;
    if (!dio_parse_quantity(value, option->quantity, &number))
        return dio_fail(-EINVAL, "%s: '%s' is not %s", label, value,
                        dio_quantity_hint(option->quantity));
    if (number < option->least || number > option->most)
        return dio_fail(-EINVAL, "%s: '%s' is not between %s and %s", label, value,
                        dio_format_quantity(option->least, option->quantity).text,
                        dio_format_quantity(option->most, option->quantity).text);
    *option->number = number;
    return 0;
}

int dio_option_set(const struct dio_option *option, const char *label, const char *value)
{
    if (value[0] == '\0')
        return dio_fail(-EINVAL, "%s needs a value", label);
    if (option->each)
        return option->each(option->context, value);
    if (option->choices)
        return set_choice(option, label, value);
    if (option->number)
        return set_quantity(option, label, value);
    *option->text = value;
    return 0;
}

char *dio_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (size_t end = strlen(text); end > 0 && isspace((unsigned char)text[end - 1]); end--)
        text[end - 1] = '\0';
    return text;
}

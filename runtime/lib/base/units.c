#include "base/units.h"

#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct unit {
    const char *name;
    long double factor;
};

/* Longer spellings come first where one starts with another. */
static const struct unit size_prefixes[] = {
    {"Ki", 0x1p10L}, {"Mi", 0x1p20L}, {"Gi", 0x1p30L}, {"Ti", 0x1p40L}, {"k", 1e3L},
    {"M", 1e6L},     {"G", 1e9L},     {"T", 1e12L},    {"", 1},
};

static const struct unit count_units[] = {
    {"", 1},         {"k", 1e3L},     {"K", 1e3L},     {"M", 1e6L},
    {"Ki", 0x1p10L}, {"ki", 0x1p10L}, {"Mi", 0x1p20L},
};

/* Case tells bytes from bits. "40mb" can only be a size, but "5gb/s" could be either. */
static const struct unit size_units[] = {{"B", 1}, {"b", 1}, {"byte", 1}, {"bytes", 1}};
static const struct unit rate_units[] = {
    {"B/s", 1}, {"Bps", 1}, {"b/s", 0.125L}, {"bps", 0.125L}, {"bit/s", 0.125L}, {"bits/s", 0.125L},
};
static const struct unit time_units[] = {
    {"ns", 1},         {"us", 1e3L},       {"µs", 1e3L},      {"μs", 1e3L},       {"ms", 1e6L},
    {"s", 1e9L},       {"sec", 1e9L},      {"secs", 1e9L},    {"second", 1e9L},   {"seconds", 1e9L},
    {"min", 60e9L},    {"mins", 60e9L},    {"minute", 60e9L}, {"minutes", 60e9L}, {"h", 3600e9L},
    {"hour", 3600e9L}, {"hours", 3600e9L}, {"d", 86400e9L},
};

static long double factor_in(const struct unit *units, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(units[i].name, name) == 0)
            return units[i].factor;
    }
    return 0;
}

static long double prefixed_factor(const struct unit *units, size_t count, const char *name)
{
    const struct unit *prefix = size_prefixes;
    while (strncasecmp(prefix->name, name, strlen(prefix->name)) != 0)
        prefix++;
    return prefix->factor * factor_in(units, count, name + strlen(prefix->name));
}

/* 0 for a unit that is unknown or ambiguous. */
static long double factor_of(const char *unit, enum dio_quantity kind)
{
    switch (kind) {
    case DIO_QUANTITY_BYTES:
        if (isupper((unsigned char)unit[0]) && unit[strlen(unit) - 1] == 'b')
            return 0; /* "Mb" is megabits to some and megabytes to others */
        return prefixed_factor(size_units, DIO_COUNT(size_units), unit);
    case DIO_QUANTITY_BYTES_PER_S:
        if (islower((unsigned char)unit[0]) && strstr(unit, "b/s"))
            return 0; /* in one case throughout, "gb/s" could be bits or bytes */
        return prefixed_factor(rate_units, DIO_COUNT(rate_units), unit);
    case DIO_QUANTITY_NANOSECONDS:
        return factor_in(time_units, DIO_COUNT(time_units), unit);
    case DIO_QUANTITY_PARTS_PER_MILLION:
        return strcmp(unit, "%") == 0 ? 1e4L : 0;
    default:
        return factor_in(count_units, DIO_COUNT(count_units), unit);
    }
}

/* Not strtod: an application's locale may want a decimal comma. Returns the rest, or NULL. */
static const char *parse_number(const char *text, long double *number)
{
    long double digits = 0;
    long exponent = 0;
    bool any_digit = false, after_point = false;
    for (;; text++) {
        if (isdigit((unsigned char)*text)) {
            digits = digits * 10 + (*text - '0');
            exponent -= after_point;
            any_digit = true;
        } else if (*text == '.' && !after_point) {
            after_point = true;
        } else if (*text != '_' || !any_digit) {
            break;
        }
    }
    if (*text == 'e' || *text == 'E') {
        char *end;
        long written = strtol(text + 1, &end, 10);
        if (end == text + 1 || written < -30 || written > 30)
            return NULL;
        exponent += written;
        text = end;
    }
    long double scale = 1;
    for (long i = 0; i < labs(exponent); i++)
        scale *= 10;
    *number = exponent < 0 ? digits / scale : digits * scale;
    return any_digit ? text : NULL;
}

/* Where a point separates thousands, "1.000" is not 1. */
static bool may_be_grouped(const char *text)
{
    size_t whole = strspn(text, "0123456789");
    return whole >= 1 && whole <= 3 && text[0] != '0' && text[whole] == '.' &&
           strspn(text + whole + 1, "0123456789") == 3;
}

static bool parse_with_unit(const char *text, enum dio_quantity kind, long double *scaled)
{
    long double number;
    const char *unit = parse_number(text, &number);
    if (!unit || (kind == DIO_QUANTITY_COUNT && may_be_grouped(text)))
        return false;
    long double factor = factor_of(unit + strspn(unit, " \t"), kind);
    *scaled = number * factor;
    return factor != 0;
}

/* A colon, and two digits below 60. */
static bool is_clock_field(const char *text)
{
    return text[0] == ':' && strspn(text + 1, "0123456789") == 2 && text[1] < '6';
}

/* [DAYS-]HOURS:MM:SS. "1:30" is refused, for it is 90 s to Slurm and 90 min to LSF. */
static bool parse_clock(const char *text, long double *total_ns)
{
    long double days = 0, hours, minutes, seconds;
    size_t digits = strspn(text, "0123456789");
    if (digits > 0 && text[digits] == '-') {
        text = parse_number(text, &days) + 1;
        digits = strspn(text, "0123456789");
    }
    const char *fields = text + digits;
    if (digits == 0 || !is_clock_field(fields) || !is_clock_field(fields + 3))
        return false;
    parse_number(text, &hours);
    parse_number(fields + 1, &minutes);
    const char *rest = strpbrk(fields, "eE_") ? NULL : parse_number(fields + 4, &seconds);
    if (!rest || *rest)
        return false;
    *total_ns = (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1e9L;
    return true;
}

/* "1h30min", from larger units to smaller. Beside another unit, "m" can only be minutes. */
static bool parse_terms(const char *text, long double *total_ns)
{
    long double previous = LDBL_MAX;
    size_t terms = 0;
    for (*total_ns = 0; *text; terms++) {
        long double number;
        if (!(text = parse_number(text, &number)))
            return false;
        text += strspn(text, " \t");
        char unit[16];
        size_t length = strcspn(text, " \t0123456789");
        snprintf(unit, sizeof unit, "%.*s", (int)length, text);
        long double factor =
            factor_of(strcmp(unit, "m") == 0 ? "min" : unit, DIO_QUANTITY_NANOSECONDS);
        if (factor == 0 || factor >= previous)
            return false;
        *total_ns += number * factor;
        previous = factor;
        text += length + strspn(text + length, " \t");
    }
    return terms > 1;
}

bool dio_parse_quantity(const char *text, enum dio_quantity kind, uint64_t *value)
{
    long double scaled;
    text += strspn(text, " \t");
    bool parsed = parse_with_unit(text, kind, &scaled);
    if (!parsed && kind == DIO_QUANTITY_NANOSECONDS)
        parsed = parse_clock(text, &scaled) || parse_terms(text, &scaled);
    if (!parsed || !(scaled < 0x1p63L))
        return false;
    if (scaled > 0 && scaled < 1 && kind != DIO_QUANTITY_PARTS_PER_MILLION)
        return false; /* "0.1 B" is a mistake, and must not pass for 0 */
    *value = (uint64_t)(scaled + 0.5L);
    long double off = (long double)*value - scaled; /* "1.1k" is whole but for rounding */
    return kind != DIO_QUANTITY_COUNT || (off < 0 ? -off : off) <= scaled * 2 * LDBL_EPSILON;
}

const char *dio_quantity_hint(enum dio_quantity kind)
{
    switch (kind) {
    case DIO_QUANTITY_BYTES:
        return "a size with a unit, like 64MiB or 40MB";
    case DIO_QUANTITY_BYTES_PER_S:
        return "a rate with a unit, like 600MB/s or 5Gbps";
    case DIO_QUANTITY_NANOSECONDS:
        return "a duration with a unit, like 500ms or 60s";
    case DIO_QUANTITY_PARTS_PER_MILLION:
        return "a percentage, like 5%";
    default:
        return "a whole number";
    }
}

struct dio_quantity_text dio_format_quantity(uint64_t value, enum dio_quantity kind)
{
    static const struct unit sizes[] = {
        {"B", 1}, {"KiB", 0x1p10L}, {"MiB", 0x1p20L}, {"GiB", 0x1p30L}, {"TiB", 0x1p40L}};
    static const struct unit times[] = {
        {"ns", 1}, {"us", 1e3L}, {"ms", 1e6L}, {"s", 1e9L}, {"h", 3600e9L}};
    struct dio_quantity_text result;
    if (kind == DIO_QUANTITY_COUNT) {
        snprintf(result.text, sizeof result.text, "%" PRIu64, value);
    } else if (kind == DIO_QUANTITY_PARTS_PER_MILLION) {
        snprintf(result.text, sizeof result.text, "%g%%", (double)value / 1e4);
    } else {
        const struct unit *units = kind == DIO_QUANTITY_NANOSECONDS ? times : sizes;
        size_t i = DIO_COUNT(sizes) - 1;
        while (i > 0 && (long double)value < units[i].factor)
            i--;
        snprintf(result.text, sizeof result.text, "%.4Lg %s%s", value / units[i].factor,
                 units[i].name, kind == DIO_QUANTITY_BYTES_PER_S ? "/s" : "");
    }
    return result;
}

#include "base/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Of the character of UTF-8 at `text`, or 0 if there is none. */
static size_t character_bytes(const unsigned char *text, size_t available)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*text < 0x80)
        return 1;
    size_t size = *text < 0xc0 ? 0 : *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : *text < 0xf8 ? 4 : 0;
    uint32_t code = *text & 0x7fU >> size;
    for (size_t i = 1; i < size; i++) {
        if (i == available || (text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    return code < least[size] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0 : size;
}

static void write_string(FILE *file, const char *bytes, size_t length)
{
    fputc('"', file);
    for (size_t done = 0; done < length;) {
        const unsigned char *next = (const unsigned char *)bytes + done;
        size_t size = character_bytes(next, length - done);
        if (size == 0 || *next < ' ' || *next == '"' || *next == '\\')
            fprintf(file, "\\u%04x", size ? *next : 0xdc00U + *next);
        else
            fwrite(next, 1, size, file);
        done += size ? size : 1;
    }
    fputc('"', file);
}

static void begin_value(struct dio_json *json, const char *key)
{
    if (!json->is_first)
        fputc(',', json->file);
    if (json->depth <= json->line_depth)
        fprintf(json->file, "\n%*s", json->depth, "");
    else if (!json->is_first)
        fputc(' ', json->file);
    json->is_first = false;
    if (key) {
        write_string(json->file, key, strlen(key));
        fputs(": ", json->file);
    }
}

static void begin_container(struct dio_json *json, const char *brackets)
{
    fputc(brackets[0], json->file);
    json->closers[json->depth++] = brackets[1];
    json->is_first = true;
}

void dio_json_begin_object(struct dio_json *json, const char *key)
{
    begin_value(json, key);
    begin_container(json, "{}");
}

void dio_json_begin_array(struct dio_json *json, const char *key)
{
    begin_value(json, key);
    begin_container(json, "[]");
}

void dio_json_end(struct dio_json *json)
{
    if (json->depth-- <= json->line_depth && !json->is_first)
        fprintf(json->file, "\n%*s", json->depth, "");
    fputc(json->closers[json->depth], json->file);
    json->is_first = false;
}

void dio_json_bytes(struct dio_json *json, const char *key, const char *bytes, size_t length)
{
    begin_value(json, key);
    write_string(json->file, bytes, length);
}

void dio_json_text(struct dio_json *json, const char *key, const char *text)
{
    dio_json_bytes(json, key, text, strlen(text));
}

void dio_json_bool(struct dio_json *json, const char *key, bool value)
{
    begin_value(json, key);
    fputs(value ? "true" : "false", json->file);
}

void dio_json_integer(struct dio_json *json, const char *key, __int128_t value)
{
    char digits[48] = "", *first = &digits[sizeof digits - 1];
    __int128_t rest = value;
    do
        *--first = (char)('0' + abs((int)(rest % 10)));
    while (rest /= 10);
    begin_value(json, key);
    fprintf(json->file, "%s%s", value < 0 ? "-" : "", first);
}

void dio_json_integers(struct dio_json *json, const char *key, const uint64_t *values, size_t count)
{
    int line_depth = json->line_depth;
    dio_json_begin_array(json, key);
    json->line_depth = 0;
    for (size_t i = 0; i < count; i++)
        dio_json_integer(json, NULL, values[i]);
    dio_json_end(json);
    json->line_depth = line_depth;
}

void dio_json_real(struct dio_json *json, const char *key, double value)
{
    if (!isfinite(value)) {
        dio_json_text(json, key, isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
        return;
    }
    char text[32];
    int digits = 15;
    do
        snprintf(text, sizeof text, "%.*g", digits++, value);
    while (digits <= 17 && strtod(text, NULL) != value);
    begin_value(json, key);
    fprintf(json->file, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

struct dio_json dio_json_start(FILE *file, int line_depth)
{
    struct dio_json json = {file, .line_depth = line_depth};
    begin_container(&json, "{}");
    return json;
}

void dio_json_finish(struct dio_json *json)
{
    while (json->depth > 0)
        dio_json_end(json);
    fputc('\n', json->file);
}

#include "base/json.h"

#include <stdint.h>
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

void dio_json_write_bytes(FILE *file, const char *bytes, size_t length)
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

void dio_json_write_text(FILE *file, const char *text)
{
    dio_json_write_bytes(file, text, strlen(text));
}

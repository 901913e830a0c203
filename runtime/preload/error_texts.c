#include "preload/error_texts.h"

#include "core/base.h"

#include <errno.h>

/* The linker's --wrap gives these names their meaning. */
char *real_strerror_r(int number, char *room, size_t size) __asm__("__real_strerror_r");
const char *error_text(int number, const char *room, size_t size) __asm__("__wrap_strerror_r");

static const char *texts[EHWPOISON + 1];

void error_texts_start(void)
{
    static char unknown[32];
    for (size_t number = 0; number < DIO_COUNT(texts); number++)
        texts[number] = real_strerror_r((int)number, unknown, sizeof unknown);
}

const char *error_text(int number, const char *room, size_t size)
{
    (void)room, (void)size;
    return (size_t)number < DIO_COUNT(texts) ? texts[number] : "Unknown error";
}

#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char error_text[DIO_ERROR_TEXT_BYTES];

int dio_fail(int error, const char *format, ...)
{
    char text[sizeof error_text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(error_text, text, strlen(text) + 1);
    return error;
}

int dio_fail_errno(const char *format, ...)
{
    int error = -errno;
    char text[sizeof error_text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return dio_fail(error, "%s: %s", text, dio_strerror(error));
}

const char *dio_error_text(void)
{
    return error_text;
}

const char *dio_strerror(int error)
{
    static _Thread_local char unknown[32];
    return strerror_r(-error, unknown, sizeof unknown);
}

void dio_log(const char *format, ...)
{
    char text[DIO_ERROR_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, text);
}

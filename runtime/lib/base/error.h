/* Failures in words. A function returns a negative errno and leaves the story here, per thread. */
#pragma once

enum {
    DIO_ERROR_TEXT_BYTES = 2048
};

/* Sets this thread's error text and returns `error`. Arguments may point into the old text. */
int dio_fail(int error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The same for a system call that has just failed: appends its reason and returns -errno. */
int dio_fail_errno(const char *format, ...) __attribute__((format(printf, 1, 2)));

const char *dio_error_text(void);

/* strerror for a negative errno, safe in any thread. */
const char *dio_strerror(int error);

/* One line on stderr, after the program's name. */
void dio_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The library's own strerror_r. libc's takes the locale's lock and may allocate, and the program's
 * call may come from within setlocale or a signal handler. */
#pragma once

/* Before anything can fail. */
void error_texts_start(void);

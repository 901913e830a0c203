/* The calls that change a file by its descriptor. These, and the like in contents.h, names.h and
 * status.h, enter and leave the library themselves. They return what libc would, or PASS. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <sys/uio.h>

#define AT_POSITION (-1) /* for an offset */

ssize_t write_behind(const char *call, int fd, const struct iovec *parts, int count, off_t offset,
                     int flags);
int truncate_behind(int fd, off_t size);
int sync_in_order(const char *call, int fd);

/* For a change that cannot be deferred: waits for all that is pending. `size_bytes` is how much the
 * call is about to write. */
int await_turn(const char *call, int fd, size_t size_bytes);

/* After such a call, which has written `result` bytes if that is positive. Returns it. */
ssize_t note_unseen_write(const char *call, int fd, ssize_t result);

/* The calls that read a file by its descriptor, or let go of it. */
#pragma once

#include "preload/cache.h"
#include "preload/writing.h"

ssize_t read_current(const char *call, int fd, const struct iovec *parts, int count, off_t offset);
off_t seek_current(int fd, off_t offset, int whence);

/* For a call that reads the file in the kernel: waits until the file system has all of it. */
int await_contents(const char *call, int fd);
int await_changes_to(const struct target *target); /* the same, from inside; 0 or an error */

/* After a lock has been taken. Returns true if it must be taken again: see cache_measure. */
bool await_contents_under_lock(int fd);

/* Returns 0, or the errno that the close is to fail with. */
int prepare_close(int fd);

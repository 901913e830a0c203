/* The calls that read a file by its descriptor, or let go of it. */
#pragma once

#include "preload/writing.h"

ssize_t read_current(const char *call, int fd, const struct iovec *parts, int count, off_t offset);
off_t seek_current(int fd, off_t offset, int whence);

/* For a call that reads the file in the kernel: waits until the file system has all of it. */
int await_contents(const char *call, int fd);

int prepare_mapping(int fd, size_t size_bytes, bool is_writable);

/* Returns 0, or the errno that the close is to fail with. */
int prepare_close(int fd);

/*
 * A library for LD_PRELOAD that makes the directory $SLOW_FS_ROOT behave like a distant file
 * system: each call on it takes a set time longer, and many calls at once take no longer than one.
 * It counts the calls, and can stall one. slow_fs.py steers it through the file $SLOW_FS_CONTROL.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* In the order of KINDS in slow_fs.py. */
enum call_kind {
    CALL_OPEN,
    CALL_CLOSE,
    CALL_STAT,
    CALL_READ,
    CALL_WRITE,
    CALL_SYNC,
    CALL_SYNC_DIRECTORY,
    CALL_LIST,
    CALL_RENAME,
    CALL_LINK,
    CALL_READLINK,
    CALL_UNLINK,
    CALL_MKDIR,
    CALL_TRUNCATE,
    CALL_SET_ATTRIBUTE,
    CALL_STATFS,
    CALL_SEEK,
    CALL_LOCK,
    CALL_HINT, /* counted apart, and not delayed */
    CALL_KINDS
};

/* What a call acts on, as the *at calls name it. A NULL or empty path means the descriptor. */
struct place {
    int fd;
    const char *path;
};

/* None of these changes errno. */

bool slow_fs_covers(struct place place);

/* Counts and delays a call, and returns true, if it is on the slow directory. */
bool slow_fs_charge(enum call_kind kind, struct place place, size_t size_bytes);

/* The same, unless the link is a descriptor's own, which the kernel reads from memory. */
void slow_fs_charge_readlink(struct place place);

/* The same for each name in the path, which is how the C library resolves one. */
void slow_fs_charge_each_name(enum call_kind kind, const char *path);

void slow_fs_count_read(ssize_t size_bytes);

/* For a function whose calls cannot be seen from here. Ends the program if it is on the slow
 * directory, since the count would be too low. */
void slow_fs_refuse(const char *function, struct place place);

bool slow_fs_is_directory(int fd);

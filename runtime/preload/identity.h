/* What the kernel knows of a descriptor without asking the file system. */
#pragma once

#include "core/base.h"

#include <linux/limits.h>
#include <sys/stat.h>

struct identity {
    uint64_t device, inode;
    mode_t mode; /* 0 if the descriptor is not open */
    uid_t owner;
    uint32_t links;
};

struct identity identity_of(int fd); /* which may be AT_FDCWD */
bool is_for_writing(int fd);

static inline bool is_same_file(struct identity a, struct identity b)
{
    return a.mode != 0 && b.mode != 0 && a.device == b.device && a.inode == b.inode;
}

/* Its absolute path, without links; the last one, if it has been removed. `fd` may be AT_FDCWD. */
bool path_of_descriptor(int fd, char path[PATH_MAX]);

/* Cuts off what /proc adds to the path of a file that has been removed. */
char *without_removal_mark(char *path);

/* Above a shell's, and below the 64 past which the kernel stalls a process to grow its table. */
#define OWN_DESCRIPTORS_FROM 48

/* The library's own descriptors are kept clear of the low numbers, which programs count on. This
 * gives a duplicate there, or -1 if `fd` is there already or there is no room. */
int copy_aside(int fd);

/* Both return -1 and set errno, or the handle. */
int set_aside(int handle);
int open_handle(int directory, const char *path, int flags); /* with O_PATH */
void close_handle(int *fd);

/* The directories beneath the destination that are in use, kept open. Any thread may call these.
 * They return a negative errno, without a message. */
#pragma once

#include "store/appender.h"
#include "store/cache.h"

struct dio_folders {
    int root;
    const char *destination; /* as the user gave it */
    enum dio_fs_kind kind;
    struct dio_cache cache;

    /* Of the commit log's segments that are not private. Set them before the first write. */
    mode_t log_mode;
    gid_t log_group;
};

struct dio_folder {
    struct dio_cached cached;
    const struct dio_folders *all;
    int fd;
    uint64_t device, inode;
    atomic_bool is_durable; /* its own name, and those above it */
    _Atomic mode_t listers; /* of S_IRGRP and S_IROTH, those who may see its names from the root */
    mode_t inherited_listers;
    struct dio_group_commit syncs;
    struct dio_appender manifests; /* if it is a step's */
    char path[];                   /* empty, or with a slash at its end */
};

enum dio_folder_use {
    DIO_FOLDER_READ,
    DIO_FOLDER_WRITE, /* makes it if need be, and durably */
};

void dio_folders_init(struct dio_folders *all, int root, const char *destination,
                      enum dio_fs_kind kind);

/* The directory that holds `name`, as the destination's path leads to it now. Gives -ELOOP for a
 * symbolic link on the way, and -ESTALE if that path no longer leads to the root. */
int dio_folder_find(struct dio_folders *all, const char *name, enum dio_folder_use use,
                    struct dio_folder **folder);

/* The same as it was last seen, or NULL. It makes no call. */
struct dio_folder *dio_folder_recall(struct dio_folders *all, const char *name);

/* Whether some who can read the log may not find or read this file in the folder. */
bool dio_folder_hides(const struct dio_folder *folder, const struct dio_file_status *file);

/* Makes the names in it durable. */
int dio_folder_sync(struct dio_folder *folder);

/* Makes `*folder` NULL, which it may be already. */
void dio_folder_release(struct dio_folder **folder);

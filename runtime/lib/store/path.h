/* Paths beneath the destination. They are walked one part at a time and never through a symbolic
 * link, so no name leads outside. Only a name's last part may be a link, and only to a file in a
 * registered target. Functions return a negative errno, without a message. */
#pragma once

#include "store/fs.h"

/* Not -ENOENT: the files of a target that is not mounted must not pass for deleted. */
#define DIO_ERROR_NO_TARGET (-ENODEV)

#define DIO_TARGET_ENTRY_BYTES 16 /* a file's name in a target, in hexadecimal digits */

/* Like mkdir -p, for a path that the user gave. Opening it tells whether it worked. */
void dio_path_make_directories(const char *path);

/* From now on, links to the files in `directory` are followed, by every reader of `root`. */
int dio_path_register_target(int root, const char *directory);

/* Gives -ENOENT if `directory` is not registered, and -EINVAL if it cannot be: cp -L has put
 * something else in the place of its entry. */
int dio_path_check_target(int root, const char *directory);
bool dio_path_has_targets(int root);

struct dio_link_text {
    char path[PATH_MAX], directory[PATH_MAX];
};

/* Gives -EINVAL if `entry` is no symbolic link, and -ELOOP if it is not one to follow. */
int dio_path_read_link(int root, int parent, const char *entry, struct dio_link_text *link);

/* Whether a link with these contents would be one to follow. */
bool dio_path_leads_to_target(int root, const char *contents);

/* Opens `entry`, or the file in a target that it stands for. */
int dio_path_open_file(int root, int parent, const char *entry, int flags);

/* How often to make a directory anew. Some daemon's --keep may remove it while it is empty, but
 * only once in each of its rounds. */
#define DIO_MAKE_ATTEMPTS_MAX 1000

/* Opens the directory that holds `name`. A symbolic link on the way gives -ELOOP. */
int dio_path_open_parent(int root, const char *name, bool create);

int dio_path_open_directory(int parent, const char *entry, bool create);

const char *dio_path_last_part(const char *name);

bool dio_path_exists(int directory, const char *path);

/* These look through a link into a target. */
int dio_path_status_in(int root, int parent, const char *entry, struct dio_file_status *status);
int dio_path_status(int root, const char *name, struct dio_file_status *status);

/* Of `name` beneath the destination as the user gave it, so that one call shows whether all the
 * directories on the way are still the same. `name` may be empty or end in a slash. */
int dio_path_status_from(const char *destination, const char *name, int flags,
                         struct dio_file_status *status);

/* NFS goes on believing what it has seen in a directory. This has it look again. */
void dio_path_refresh(int directory, const char *path, enum dio_fs_kind kind);

/* To all but its owner. A file in a target whose link lies in a private directory is private by its
 * random name, so this is for every directory that has such names. */
void dio_path_forbid_listing(int directory);

/* Makes the names durable in the directory that holds `name`, and in each one above it. */
int dio_path_sync_ancestors(int root, const char *name);

/* Calls `visit` for each entry of `directory` that is not hidden and whose name ends in `suffix`,
 * until one fails. */
int dio_path_each_entry(int directory, const char *suffix,
                        int (*visit)(void *context, const char *entry), void *context);

struct dio_loaded {
    uint8_t *bytes; /* for the caller to free, even after a failure */
    size_t size;
    struct dio_file_status status;
};

/* Reads a file from `offset` to its end, or `most_bytes` of it. */
int dio_load_from(int fd, uint64_t offset, uint64_t most_bytes, struct dio_loaded *contents);
int dio_load(int directory, const char *entry, uint64_t offset, uint64_t most_bytes,
             struct dio_loaded *contents);

/* Paths beneath the destination. They are walked one part at a time and never through a symbolic
 * link, so no name leads outside. Only a name's last part may be a link, and only to a file in a
 * registered target. Functions return a negative errno, without a message. */
#pragma once

#include "core/base.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

/* Not -ENOENT: the files of a target that is not mounted must not pass for deleted. */
#define DIO_ERROR_NO_TARGET (-ENODEV)

#define DIO_TARGET_ENTRY_BYTES 16 /* a file's name in a target, in hexadecimal digits */

/* Like mkdir -p, for a path that the user gave. Opening it tells whether it worked. */
void dio_path_make_directories(const char *path);

/* From now on, links to the files in `directory` are followed, by every reader of `root`. */
int dio_path_register_target(int root, const char *directory);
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

int dio_path_open_directory(int parent, const char *entry);

const char *dio_path_last_part(const char *name);

/* Some file systems keep whole seconds. */
#define DIO_TIMESTAMP_TICK_MAX_NS (1100 * DIO_MILLISECOND_NS)

struct dio_file_status {
    mode_t mode;
    gid_t group;
    uint64_t inode, size_bytes;
    uint64_t modified_ns, changed_ns;
    uint64_t birth_ns; /* tells the files that have had one inode apart. Where the file system does
                          not keep it, the last modification stands in */
};

/* Of `entry` in the directory `fd`, or of `fd` itself if `entry` is empty. */
int dio_file_status(int fd, const char *entry, struct dio_file_status *status);

/* These look through a link into a target. */
int dio_path_status_in(int root, int parent, const char *entry, struct dio_file_status *status);
int dio_path_status(int root, const char *name, struct dio_file_status *status);

/* Remembers which directories one job has synced, since most files of a job share theirs. The
 * names are borrowed. Zeroed, it is empty. */
struct dio_synced_directories {
    struct {
        const char *name;
        size_t length;
        int error;
    } entries[32];
    size_t count;
};

int dio_path_sync(int directory);

/* Syncs the directory that holds `name`, and with `ancestors` each one above it too. */
int dio_path_sync_parent(int root, const char *name, bool ancestors,
                         struct dio_synced_directories *synced);

/* Calls `visit` for each entry of `directory` whose name ends in `suffix`, until one fails. */
int dio_path_each_entry(int directory, const char *suffix,
                        int (*visit)(void *context, const char *entry), void *context);
